"""For Windows' Python: `starting.py server|window LOG [beside] [leave]`. It compresses a text,
`beside` another thread, gets ready, and logs the milliseconds since its process was created."""

import ctypes
import os
import sys
import threading
import zlib
from pathlib import Path


def note_ready() -> None:
    kernel = ctypes.CDLL("kernel32")
    created, now, unused = (ctypes.c_int64() for _ in range(3))
    kernel.GetProcessTimes(ctypes.c_void_p(-1), *map(ctypes.byref, (created, *[unused] * 3)))
    kernel.GetSystemTimePreciseAsFileTime(ctypes.byref(now))
    with open(sys.argv[2], "a") as log:
        print((now.value - created.value) / 1e4, file=log)
    if "leave" in sys.argv:
        os._exit(0)


def serve() -> None:
    import http.server
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    note_ready()
    print("Serving HTTP", flush=True)
    server.serve_forever()


def show() -> None:
    import tkinter
    window = tkinter.Tk()
    tkinter.Label(window, text="Ready").pack()
    note_ready()
    window.mainloop()


text = Path("text.txt").read_bytes()[:4 << 20]
if "beside" in sys.argv:
    threading.Thread(target=lambda: [zlib.crc32(text) for _ in range(400)], daemon=True).start()
zlib.compress(text[:len(text) // 2] if os.environ.get("HALVE") else text, 9)
serve() if sys.argv[1] == "server" else show()

// A game: each frame is simulated while a second thread renders, and a third mixes audio.
#include "work.h"

// clang-format off
WORK(simulate); WORK(render); WORK(present); WORK(audio_mix);
// clang-format on

static HANDLE go, done;

static DWORD WINAPI render_thread(UNUSED void *argument)
{
    while (WaitForSingleObject(go, INFINITE) == WAIT_OBJECT_0) {
        render(8);
        SetEvent(done);
    }
    return 0;
}

static DWORD WINAPI audio_thread(UNUSED void *argument)
{
    for (;;) {
        audio_mix(2);
        Sleep(10);
    }
}

static void start_game(void)
{
    go = CreateEventA(0, 0, 0, 0);
    done = CreateEventA(0, 0, 0, 0);
    start(render_thread);
    start(audio_thread);
}

static void play_frame(void)
{
    SetEvent(go);
    simulate(4);
    WaitForSingleObject(done, INFINITE);
    present(1);
}

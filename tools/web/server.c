// civetweb, serving the current folder on a loopback port: `civetweb PORT SECONDS`.
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

unsigned mg_init_library(unsigned features);
void *mg_start(const void *callbacks, void *data, const char **options);

int main(int argc, char **argv)
{
    char address[32];
    snprintf(address, sizeof(address), "127.0.0.1:%s", argc == 3 ? argv[1] : "");
    const char *options[] = {"listening_ports",
                             address,
                             "document_root",
                             ".",
                             "num_threads",
                             "4",
                             "enable_keep_alive",
                             "yes",
                             "tcp_nodelay",
                             "1",
                             0};
    mg_init_library(0);
    if (argc != 3 || !mg_start(0, 0, options)) return 1;
    Sleep(1000 * strtoul(argv[2], 0, 10));
    return 0;
}

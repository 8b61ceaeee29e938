// The program of docs/walkthrough.md. It counts the distinct words of a text while a second thread
// takes its checksum. Build it with -DWHOLE_HASH for the version after the fix.
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))

enum { TEXT_BYTES = 16 << 20, WORD_BYTES = 8, VOCABULARY = 20000, BUCKETS = 1 << 16 };

typedef struct Word {
    char letters[WORD_BYTES];
    struct Word *next;
} Word;

static char text[TEXT_BYTES];
static Word words[VOCABULARY], *buckets[BUCKETS];
static int word_count;

static void make_text(void)
{
    unsigned state = 1;
    for (int at = 0; at < TEXT_BYTES; at += WORD_BYTES) {
        state = state * 1664525 + 1013904223;
        unsigned word = (state >> 8) % VOCABULARY;
        for (int i = 0; i < WORD_BYTES - 1; i++, word /= 13) text[at + i] = (char)('a' + word % 13);
    }
}

static NOINLINE DWORD WINAPI checksum(void *result)
{
    unsigned crc = ~0U;
    for (int pass = 0; pass < 3; pass++) {
        for (int at = 0; at < TEXT_BYTES; at++) {
            crc ^= (unsigned char)text[at];
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
        }
    }
    *(unsigned *)result = ~crc;
    return 0;
}

static NOINLINE void count_word(const char *letters)
{
#ifdef WHOLE_HASH
    int hashed = WORD_BYTES;
#else
    int hashed = 2;
#endif
    unsigned hash = 0;
    for (int i = 0; i < hashed; i++) hash = hash * 31 + (unsigned char)letters[i];
    Word **link = &buckets[hash % BUCKETS];
    while (*link && memcmp((*link)->letters, letters, WORD_BYTES) != 0) link = &(*link)->next;
    if (*link) return;
    *link = &words[word_count++];
    memcpy((*link)->letters, letters, WORD_BYTES);
}

int main(void)
{
    unsigned crc = 0;
    make_text();
    HANDLE thread = CreateThread(0, 0, checksum, &crc, 0, 0);
    for (int at = 0; at < TEXT_BYTES; at += WORD_BYTES) count_word(text + at);
    WaitForSingleObject(thread, INFINITE);
    printf("%d distinct words, checksum %08x\n", word_count, crc);
    return 0;
}

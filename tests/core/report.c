// `report FOLDER` does what `causext --report FOLDER` does, with no Windows. `report FOLDER
// serial|threaded` says what kind of run the planner would make next.
#define CHECK_ARENA_BYTES (1LL << 31)
#include "check.h"

static const char *path_in(const char *folder, const char *name)
{
    Writer path = {.arena = &arena};
    TEXT_PUT(&path, "%r/%r", folder, name);
    text_byte(&path, 0);
    return (const char *)path.bytes;
}

static void write_all(FILE *file, Span text)
{
    CHECK(file && fwrite(text.bytes, 1, (size_t)text.length, file) == (size_t)text.length);
    CHECK(!fclose(file));
}

static void print_next_run(Ledger *ledger, b32 is_serial)
{
    static Arena planning;
    planning = host_arena(CHECK_ARENA_BYTES);
    Plan plan = plan_start(ledger, &planning, &scratch, &(Options){0});
    Run run;
    plan.is_serial = is_serial;
    puts(plan_next(&plan, &run) ? ledger_run_kinds[run.kind] : "none");
}

int main(int count, char **words)
{
    CHECK(count == 2 || count == 3);
    check_start();
    Ledger ledger = {.arena = &arena};
    CHECK(!ledger_parse(&ledger, check_read(path_in(words[1], FILE_LEDGER))).length);
    if (count == 3) {
        print_next_run(&ledger, base_is(base_span(words[2]), "serial"));
        return 0;
    }
    const Profile *profile = finding_analyse(&arena, &scratch, &ledger);
    CHECK(!finding_lack(profile).length);
    f64 critical = 0;
    for (i32 i = 0; i < ledger.stacks.count && profile->prediction.critical; i++)
        critical += profile->prediction.critical[i];
    CHECK(critical < 1.1); // a path that went round in a circle would be longer than the run
    CallTree tree = export_call_tree(&scratch, profile->ranks.ledger);
    static Arena output;
    output = host_arena(CHECK_ARENA_BYTES);
    Writer out = {.arena = &output};
    for (i32 file = 0; file < FILE_COUNT; file++, out.length = 0) {
        if (!file_is_made(profile, file)) continue;
        file_render(&out, profile, &tree, file);
        write_all(fopen(path_in(words[1], file_names[file]), "wb"), text_written(&out));
    }
    summary_write_terminal(&out, profile, base_span(words[1]), 0);
    write_all(stdout, text_written(&out));
    return 0;
}

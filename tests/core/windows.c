// What causext makes of answers that only Windows gives. This is the whole product, built for the
// host, with the few calls that it makes here answered below. A failure exits with its line.
#define main_start static unused_start
#include "../../causext.c" // NOLINT(bugprone-suspicious-include): the product is one file

#define EXPECT(condition) \
    if (!(condition)) return __LINE__

static struct {
    u16 native;
    u32 build;
    u64 allowed, all;
    i32 fast_cores, small_cores; // the first have two threads each
    PROCESS_POWER_THROTTLING_STATE throttling;
} computer;

static b32 ask_machines(void *process, u16 *own, u16 *native)
{
    *own = 0;
    *native = computer.native;
    return process != 0;
}

static b32 set_information(void *process, i32 what, void *value, u32 size)
{
    if (what == ProcessPowerThrottling) memcpy(&computer.throttling, value, size);
    return process != 0;
}

static i32 get_version(OSVERSIONINFOW *version)
{
    version->dwBuildNumber = computer.build;
    return 0;
}

Procedure *GetProcAddress(void *module, const char *name)
{
    (void)module;
    if (base_is(base_span(name), "IsWow64Process2")) return (Procedure *)ask_machines;
    if (base_is(base_span(name), "SetProcessInformation")) return (Procedure *)set_information;
    return base_is(base_span(name), "RtlGetVersion") ? (Procedure *)get_version : 0;
}

b32 GetProcessAffinityMask(void *process, u64 *process_mask, u64 *system_mask)
{
    *process_mask = computer.allowed;
    *system_mask = computer.all;
    return process != 0;
}

b32 GetLogicalProcessorInformationEx(i32 relation, void *records, u32 *size)
{
    *size = 0;
    for (i32 i = 0; i < computer.small_cores + computer.fast_cores; i++, *size += 48) {
        u64 is_fast = i >= computer.small_cores;
        u64 record[6] = {48ULL << 32, is_fast << 8 | is_fast, 0, 1ULL << 48, is_fast ? 3 : 1};
        memcpy((u8 *)records + *size, record, sizeof(record));
    }
    return relation == RelationProcessorCore;
}

// A null process has been killed. Any other has only zeros.
b32 ReadProcessMemory(void *process, u64 address, void *bytes, u64 size, u64 *copied)
{
    if (process) memset(bytes, 0, size);
    return process && address && !copied;
}

// NOLINTBEGIN(misc-unused-parameters)
u32 GetActiveProcessorCount(u16 group) { return group == ALL_PROCESSOR_GROUPS ? 128 : 64; }
void *GetModuleHandleA(const char *name) { return &computer; }
void *GetCurrentProcess(void) { return INVALID_HANDLE_VALUE; }
b32 GetComputerNameW(u16 *name, u32 *length) { return 0; }
u32 GetEnvironmentVariableW(const u16 *name, u16 *value, u32 capacity) { return 0; }
i32 MultiByteToWideChar(u32 code_page, u32 flags, const u8 *text, i32 length, u16 *wide,
                        i32 capacity)
{
    return 0;
}
i32 WideCharToMultiByte(u32 code_page, u32 flags, const u16 *wide, i32 length, u8 *text,
                        i32 capacity, const char *fallback, b32 *used_fallback)
{
    return 0;
}
// NOLINTEND(misc-unused-parameters)

static Machine machine_of(u32 build, u64 allowed, u64 all)
{
    static _Alignas(16) u8 bytes[1 << 12];
    computer.build = build;
    computer.allowed = allowed;
    computer.all = all;
    return os_machine(&(Arena){.bytes = bytes, .capacity = sizeof(bytes)});
}

// The recorder's other calls need these to link.
u64 __readgsqword(unsigned long offset) { return offset; }

i64 _InterlockedCompareExchange64(volatile i64 *place, i64 value, i64 expected)
{
    return __sync_val_compare_and_swap(place, expected, value);
}

// The object of the wait of a pool's worker that is given a packet with this key.
static u64 take_work(u64 key, u64 context)
{
    u64 packet[4] = {key, context};
    u32 count = 1;
    Record record = {.object = 4};
    recorder_end_call(&(Hook){.shape.call = CALL_TAKE_WORK},
                      &(Entry){.arguments = {4, (u64)packet, 16, (u64)&count}}, &record, 0);
    return record.object;
}

static b32 hooks_stand(void *process)
{
    static _Alignas(16) u8 bytes[2 * INJECT_PAGE_BYTES];
    static Injection injection = {
        .page = {.count = 1, .patches = {{.address = 1 << 20, .jump = {0xe9}}}}};
    injection.handle = process;
    return inject_review(&(Arena){.bytes = bytes, .capacity = sizeof(bytes)}, &injection);
}

int main(void)
{
    EXPECT(hooks_stand(0) && !hooks_stand(&computer));

    // A release of the factory has no key. A timer's packet was promised to a port, here 8.
    EXPECT(take_work(0, 0) == 4);
    EXPECT(take_work(0x20000, 0x30000) == recorder_packet(8, 0x20000, 0x30000));
    EXPECT(recorder_packet(8, 1, 0) != recorder_packet(12, 1, 0));

    computer.native = 0xaa64;
    EXPECT(base_path_find(os_refuse_host(), "emulates x64") >= 0);
    computer.native = IMAGE_MACHINE_X64;
    EXPECT(!os_refuse_host().length);

    // A bit that is in the first mask and not in the second turns that throttling off.
    os_unthrottle(GetCurrentProcess(), PROCESS_POWER_THROTTLING_EXECUTION_SPEED);
    EXPECT(computer.throttling.Version == 1 && computer.throttling.ControlMask == 1 &&
           !computer.throttling.StateMask);

    // Two groups of 64: only from Windows 11 on does a process span them, unless it is confined.
    EXPECT(machine_of(19045, ~0ULL, ~0ULL).cores == 64);
    EXPECT(machine_of(22631, ~0ULL, ~0ULL).cores == 128);
    EXPECT(machine_of(22631, 0xf0, ~0ULL).cores == 4);

    computer.fast_cores = 8;
    EXPECT(machine_of(19045, 0xffff, 0xffff).lesser_cores == 8);
    computer.small_cores = 16;
    EXPECT(machine_of(19045, 0xffffffff, 0xffffffff).lesser_cores == 24);
    computer.fast_cores = 0;
    EXPECT(machine_of(19045, 0xffff, 0xffff).lesser_cores == 0);
    return 0;
}

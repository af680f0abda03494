// An OpenCL library that forwards to the real one. It counts calls and live objects, fails the
// calls that it is told to, and can stall the device. An entry point that is not listed here is
// missing.
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// Every parameter is an integer or a pointer, and the caller clears the stack, so one signature
// with the most that any call has forwards them all.
typedef intptr_t Word;
typedef Word (*Function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

typedef enum { DEVICES, CONTEXTS, QUEUES, MEMORY, SAMPLERS, PROGRAMS, KERNELS, EVENTS, KINDS } Kind;
static const char *const kind_names[] = {"devices",  "contexts", "queues",  "memory",
                                         "samplers", "programs", "kernels", "events"};

typedef enum {
    PLAIN,    // Returns its status.
    CREATES,  // Returns an object, and its status through parameter `at`.
    LISTS,    // Fills parameter `at` with as many objects as the one before it says.
    ENQUEUES, // Gives an event through parameter `at`.
    MAPS,     // The same, but returns an address, and its status through the next parameter.
    RELEASES,
} Role;

#define ENTRY_POINTS(X)                                                                            \
    X(clGetPlatformIDs, PLAIN, 0, 0)                                                               \
    X(clGetPlatformInfo, PLAIN, 0, 0)                                                              \
    X(clGetDeviceIDs, PLAIN, 0, 0)                                                                 \
    X(clGetDeviceInfo, PLAIN, 0, 0)                                                                \
    X(clCreateSubDevices, LISTS, DEVICES, 3)                                                       \
    X(clReleaseDevice, RELEASES, DEVICES, 0)                                                       \
    X(clCreateContext, CREATES, CONTEXTS, 5)                                                       \
    X(clGetContextInfo, PLAIN, 0, 0)                                                               \
    X(clReleaseContext, RELEASES, CONTEXTS, 0)                                                     \
    X(clCreateCommandQueue, CREATES, QUEUES, 3)                                                    \
    X(clReleaseCommandQueue, RELEASES, QUEUES, 0)                                                  \
    X(clCreateBuffer, CREATES, MEMORY, 4)                                                          \
    X(clCreateBufferWithProperties, CREATES, MEMORY, 5)                                            \
    X(clCreateSubBuffer, CREATES, MEMORY, 4)                                                       \
    X(clCreateImage, CREATES, MEMORY, 5)                                                           \
    X(clGetSupportedImageFormats, PLAIN, 0, 0)                                                     \
    X(clReleaseMemObject, RELEASES, MEMORY, 0)                                                     \
    X(clCreateSampler, CREATES, SAMPLERS, 4)                                                       \
    X(clReleaseSampler, RELEASES, SAMPLERS, 0)                                                     \
    X(clCreateProgramWithSource, CREATES, PROGRAMS, 4)                                             \
    X(clCreateProgramWithBinary, CREATES, PROGRAMS, 6)                                             \
    X(clBuildProgram, PLAIN, 0, 0)                                                                 \
    X(clGetProgramInfo, PLAIN, 0, 0)                                                               \
    X(clGetProgramBuildInfo, PLAIN, 0, 0)                                                          \
    X(clReleaseProgram, RELEASES, PROGRAMS, 0)                                                     \
    X(clCreateKernelsInProgram, LISTS, KERNELS, 2)                                                 \
    X(clGetKernelInfo, PLAIN, 0, 0)                                                                \
    X(clGetKernelArgInfo, PLAIN, 0, 0)                                                             \
    X(clGetKernelWorkGroupInfo, PLAIN, 0, 0)                                                       \
    X(clSetKernelArg, PLAIN, 0, 0)                                                                 \
    X(clReleaseKernel, RELEASES, KERNELS, 0)                                                       \
    X(clEnqueueNDRangeKernel, ENQUEUES, EVENTS, 8)                                                 \
    X(clEnqueueReadBuffer, ENQUEUES, EVENTS, 8)                                                    \
    X(clEnqueueWriteBuffer, ENQUEUES, EVENTS, 8)                                                   \
    X(clEnqueueCopyBuffer, ENQUEUES, EVENTS, 8)                                                    \
    X(clEnqueueFillBuffer, ENQUEUES, EVENTS, 8)                                                    \
    X(clEnqueueReadImage, ENQUEUES, EVENTS, 10)                                                    \
    X(clEnqueueWriteImage, ENQUEUES, EVENTS, 10)                                                   \
    X(clEnqueueCopyImage, ENQUEUES, EVENTS, 8)                                                     \
    X(clEnqueueCopyImageToBuffer, ENQUEUES, EVENTS, 8)                                             \
    X(clEnqueueCopyBufferToImage, ENQUEUES, EVENTS, 8)                                             \
    X(clEnqueueMapBuffer, MAPS, EVENTS, 8)                                                         \
    X(clEnqueueUnmapMemObject, ENQUEUES, EVENTS, 5)                                                \
    X(clEnqueueMarkerWithWaitList, ENQUEUES, EVENTS, 3)                                            \
    X(clEnqueueAcquireExternalMemObjectsKHR, ENQUEUES, EVENTS, 5)                                  \
    X(clEnqueueReleaseExternalMemObjectsKHR, ENQUEUES, EVENTS, 5)                                  \
    X(clFlush, PLAIN, 0, 0)                                                                        \
    X(clFinish, PLAIN, 0, 0)                                                                       \
    X(clWaitForEvents, PLAIN, 0, 0)                                                                \
    X(clGetEventInfo, PLAIN, 0, 0)                                                                 \
    X(clGetEventProfilingInfo, PLAIN, 0, 0)                                                        \
    X(clReleaseEvent, RELEASES, EVENTS, 0)

enum {
    OUT_OF_RESOURCES = -5,
    QUEUE_CONTEXT = 0x1090,
    EXECUTION_STATUS = 0x11d3,
    ORDER = 0x5350, // The platform query whose "platform" is the text of an order.
    ANSWER_SIZE = 8192,
};

typedef struct {
    const char *name;
    Role role;
    Kind kind;
    int at;
    _Atomic Function real;
    // The calls from `first_bad` up to `last_bad` fail.
    atomic_long calls, first_bad, last_bad;
} Entry;

#define INDEX(name, ...) name##_index,
enum { ENTRY_POINTS(INDEX) EXECUTION, ENTRIES };
#define ENTRY(entry, its_role, its_kind, place)                                                    \
    {.name = #entry, .role = its_role, .kind = its_kind, .at = place},
// The last stands for a command that was enqueued, and then fails on the device.
static Entry entries[] = {ENTRY_POINTS(ENTRY){.name = "execution"}};

static void *library;
static atomic_long live[KINDS], failures;
static atomic_bool must_stall;
static _Atomic Word gate;

__attribute__((constructor)) static void load(void) {
    library = dlopen("libOpenCL.so.1", RTLD_NOW);
    for (Entry *entry = entries; entry < entries + ENTRIES; entry++)
        entry->real = (Function)dlsym(library, entry->name);
}

static Word invoke(Function function, const Word a[11]) {
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

#define REAL(name, ...) invoke((Function)dlsym(library, #name), (Word[11]){__VA_ARGS__})

static int must_fail(Entry *entry) {
    const long call = ++entry->calls;
    const int fails = call >= entry->first_bad && call <= entry->last_bad;
    failures += fails;
    return fails;
}

// Nothing more runs on this queue until the gate is opened.
static void stall(Word queue) {
    Word context;
    REAL(clGetCommandQueueInfo, queue, QUEUE_CONTEXT, sizeof context, (Word)&context);
    const Word event = REAL(clCreateUserEvent, context);
    REAL(clEnqueueBarrierWithWaitList, queue, 1, (Word)&event);
    gate = event;
}

static void resume(void) {
    must_stall = 0;
    const Word event = atomic_exchange(&gate, 0);
    if (event) {
        REAL(clSetUserEventStatus, event, 0);
        REAL(clReleaseEvent, event);
    }
}

// The answer is a name and a number on each line.
static void obey(const char *order, char *answer) {
    char name[64];
    long nth, count;
    if (sscanf(order, "fail %63s %ld %ld", name, &nth, &count) == 3)
        for (Entry *entry = entries; entry < entries + ENTRIES; entry++)
            if (!strcmp(name, entry->name) || !strcmp(name, "all")) {
                const long first = entry->calls + nth;
                entry->last_bad = 0;
                entry->first_bad = first;
                entry->last_bad = count ? first + count - 1 : 0;
            }
    if (!strcmp(order, "stall"))
        must_stall = 1;
    if (!strcmp(order, "resume"))
        resume();
    if (!strcmp(order, "trim"))
        malloc_trim(0);

    *answer = 0;
    if (!strcmp(order, "calls"))
        for (Entry *entry = entries; entry < entries + ENTRIES; entry++)
            answer += sprintf(answer, "%s %ld\n", entry->name, (long)entry->calls);
    if (!strcmp(order, "objects"))
        for (Kind kind = 0; kind < KINDS; kind++)
            answer += sprintf(answer, "%s %ld\n", kind_names[kind], (long)live[kind]);
    if (!strcmp(order, "state"))
        sprintf(answer, "failures %ld\nstalled %d\n", (long)failures, gate != 0);
}

static Word forward(int index, const Word a[11]) {
    Entry *entry = &entries[index];
    if (index == clGetPlatformInfo_index && (uint32_t)a[1] == ORDER) {
        if (a[3])
            obey((const char *)a[0], (char *)a[3]);
        if (a[4])
            *(size_t *)a[4] = ANSWER_SIZE;
        return 0;
    }
    const int fails = must_fail(entry);
    if (entry->role == RELEASES) {
        live[entry->kind]--;
        const Word status = invoke(entry->real, a);
        return fails ? OUT_OF_RESOURCES : status;
    }
    if (fails && (entry->role == CREATES || entry->role == MAPS)) {
        *(int32_t *)a[entry->at + (entry->role == MAPS)] = OUT_OF_RESOURCES;
        return 0;
    }
    if (fails)
        return OUT_OF_RESOURCES;
    if (index == clEnqueueNDRangeKernel_index && must_stall && atomic_exchange(&must_stall, 0))
        stall(a[0]);

    const Word result = invoke(entry->real, a);
    const int has_worked =
        entry->role == CREATES || entry->role == MAPS ? result != 0 : (int32_t)result == 0;
    if (has_worked && entry->role != PLAIN && (entry->role == CREATES || a[entry->at]))
        live[entry->kind] += entry->role == LISTS ? (uint32_t)a[entry->at - 1] : 1;
    if (has_worked && index == clGetEventInfo_index && (uint32_t)a[1] == EXECUTION_STATUS &&
        *(int32_t *)a[3] == 0 && must_fail(&entries[EXECUTION]))
        *(int32_t *)a[3] = OUT_OF_RESOURCES;
    return result;
}

#define EXPORT(name, ...)                                                                          \
    Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j,      \
              Word k) {                                                                            \
        return forward(name##_index, (Word[]){a, b, c, d, e, f, g, h, i, j, k});                   \
    }
ENTRY_POINTS(EXPORT)

#define ADDRESS(name, ...) name,
Function clGetExtensionFunctionAddressForPlatform(Word platform, const char *name) {
    static const Function exports[] = {ENTRY_POINTS(ADDRESS)};
    const Function real =
        (Function)REAL(clGetExtensionFunctionAddressForPlatform, platform, (Word)name);
    for (int index = 0; real && index < EXECUTION; index++)
        if (!strcmp(name, entries[index].name)) {
            entries[index].real = real;
            return exports[index];
        }
    return real;
}

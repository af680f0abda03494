// An OpenCL driver with two platforms. One cannot list its devices, and the other lists a GPU that
// answers no query.
#include <stdint.h>
#include <string.h>

enum { OUT_OF_RESOURCES = -5, PLATFORM_NAME = 0x902, EXTENSIONS = 0x904, ICD_SUFFIX = 0x920 };

typedef struct {
    void **dispatch;
    const char *name;
} Object;

static void *dispatch[256];
static Object platforms[] = {{dispatch, "Broken list"}, {dispatch, "Broken device"}};
static Object device = {dispatch, ""};

static int platform_info(Object *platform, uint32_t query, size_t room, void *out, size_t *size) {
    const char *text = query == PLATFORM_NAME ? platform->name
                       : query == EXTENSIONS  ? "cl_khr_icd"
                       : query == ICD_SUFFIX  ? "BROKEN"
                                              : "OpenCL 1.2";
    if (size)
        *size = strlen(text) + 1;
    if (out && room > strlen(text))
        strcpy(out, text);
    return 0;
}

static int device_ids(Object *platform, uint64_t type, uint32_t room, Object **out,
                      uint32_t *count) {
    if (platform == &platforms[0])
        return OUT_OF_RESOURCES;
    if (count)
        *count = 1;
    if (room)
        *out = &device;
    return 0;
}

static int device_info(void) { return OUT_OF_RESOURCES; }

static int platform_ids(uint32_t room, Object **out, uint32_t *count) {
    dispatch[1] = platform_info, dispatch[2] = device_ids, dispatch[3] = device_info;
    if (count)
        *count = 2;
    for (uint32_t i = 0; i < room && i < 2; i++)
        out[i] = &platforms[i];
    return 0;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR"))
        return platform_ids;
    return strcmp(name, "clGetPlatformInfo") ? 0 : platform_info;
}

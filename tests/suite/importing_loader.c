// An OpenCL loader that passes everything on to the real one, but claims that its devices import
// Vulkan's memory and are the device whose UUID is in DEVICE_UUID. IMPORT says what an import does:
//   maps     maps lavapipe's memory, which is real sharing on a CPU device
//   ignores  succeeds, with memory of its own
//   refuses  fails
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { EXTENSIONS = 0x1030, UUID = 0x106A, OPAQUE_FD = 0x2060, USE_HOST_PTR = 8 };
enum { INVALID_VALUE = -30, INVALID_PROPERTY = -64 };

#define REAL(result, name) ((result(*)())dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name))

static int answer(const void *value, size_t length, size_t room, void *out, size_t *size) {
    if (size)
        *size = length;
    if (out && room < length)
        return INVALID_VALUE;
    if (out)
        memcpy(out, value, length);
    return 0;
}

int clGetDeviceInfo(void *device, uint32_t query, size_t room, void *out, size_t *size) {
    if (query == UUID) {
        uint8_t uuid[16] = {0};
        for (size_t i = 0; i < sizeof uuid; i++)
            sscanf(getenv("DEVICE_UUID") + 2 * i, "%2hhx", &uuid[i]);
        return answer(uuid, sizeof uuid, room, out, size);
    }
    if (query == EXTENSIONS) {
        char names[16384] = "cl_khr_device_uuid cl_khr_external_memory_opaque_fd ";
        size_t used = strlen(names);
        REAL(int, "clGetDeviceInfo")(device, query, sizeof names - used, names + used, NULL);
        return answer(names, strlen(names) + 1, room, out, size);
    }
    return REAL(int, "clGetDeviceInfo")(device, query, room, out, size);
}

// How Mesa starts an exported file.
typedef struct {
    size_t size, offset;
} Header;

static void unmap(void *buffer, void *mapping) {
    (void)buffer;
    munmap(mapping, ((Header *)mapping)->size);
}

void *clCreateBufferWithProperties(void *context, const uint64_t *properties, uint64_t flags,
                                   size_t size, void *host, int *status) {
    const char *import = getenv("IMPORT");
    *status = INVALID_PROPERTY;
    if (properties[0] != OPAQUE_FD || properties[2] || host || !strcmp(import, "refuses"))
        return NULL;
    int fd = (int)properties[1];
    char *mapping = NULL;
    if (!strcmp(import, "maps")) {
        Header header;
        if (pread(fd, &header, sizeof header, 0) != sizeof header ||
            header.offset + size > header.size)
            return NULL;
        mapping = mmap(NULL, header.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (mapping == MAP_FAILED)
            return NULL;
        host = mapping + header.offset;
        flags |= USE_HOST_PTR;
    }
    void *buffer = REAL(void *, "clCreateBuffer")(context, flags, size, host, status);
    if (buffer && mapping)
        REAL(int, "clSetMemObjectDestructorCallback")(buffer, unmap, mapping);
    if (buffer)
        close(fd);
    return buffer;
}

static int hand_over(void) { return 0; }

void *clGetExtensionFunctionAddressForPlatform(void *platform, const char *name) {
    if (strstr(name, "ExternalMemObjectsKHR"))
        return (void *)hand_over;
    return REAL(void *, "clGetExtensionFunctionAddressForPlatform")(platform, name);
}

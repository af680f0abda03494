// Times one CUB call on the keys in a file, and writes the result back to that file.
// Usage: cub keys32|pairs32|keys64|scan32 FILE RUNS. It prints each run's milliseconds.
#include <cstdint>
#include <cub/cub.cuh>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::cerr << cudaGetErrorString(status) << '\n';
        std::exit(1);
    }
}

template <typename T> static T *allocate(size_t count) {
    T *memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}

template <typename Key> static void time_runs(const std::string &task, const char *path, int runs) {
    const size_t bytes = std::filesystem::file_size(path);
    const int count = static_cast<int>(bytes / sizeof(Key));
    std::vector<char> host(bytes);
    std::ifstream(path, std::ios::binary).read(host.data(), bytes);
    Key *original = allocate<Key>(count);
    check(cudaMemcpy(original, host.data(), bytes, cudaMemcpyHostToDevice));

    // Double buffers are its fastest form.
    cub::DoubleBuffer<Key> keys(allocate<Key>(count), allocate<Key>(count));
    cub::DoubleBuffer<uint32_t> values(allocate<uint32_t>(count), allocate<uint32_t>(count));
    size_t scratch_size = 0;
    const auto call = [&](void *scratch) {
        if (task == "scan32") {
            return cub::DeviceScan::ExclusiveSum(scratch, scratch_size, keys.Current(), count);
        }
        if (task == "pairs32") {
            return cub::DeviceRadixSort::SortPairs(scratch, scratch_size, keys, values, count);
        }
        return cub::DeviceRadixSort::SortKeys(scratch, scratch_size, keys, count);
    };
    check(call(nullptr));
    char *scratch = allocate<char>(scratch_size);

    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    for (int run = 0; run < runs; run++) {
        check(cudaMemcpyAsync(keys.Current(), original, bytes, cudaMemcpyDeviceToDevice));
        check(cudaEventRecord(start));
        check(call(scratch));
        check(cudaEventRecord(end));
        check(cudaEventSynchronize(end));
        float milliseconds = 0;
        check(cudaEventElapsedTime(&milliseconds, start, end));
        std::cout << milliseconds << '\n';
    }
    check(cudaMemcpy(host.data(), keys.Current(), bytes, cudaMemcpyDeviceToHost));
    std::ofstream(path, std::ios::binary).write(host.data(), bytes);
}

int main(int count, char **arguments) {
    if (count != 4) {
        return 2;
    }
    const std::string task = arguments[1];
    const auto run = task == "keys64" ? time_runs<uint64_t> : time_runs<uint32_t>;
    run(task, arguments[2], std::stoi(arguments[3]));
}

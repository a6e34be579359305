// Eight kernels with one fault each, and a corrected twin of each. The line at fault ends in the name of its rule.
// support/kernel_faults.py launches them in groups of 256, and turns them into CUDA.

kernel void strided(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < 32; ++k)
        sum += x[i * 32 + k];  // UncoalescedAccess
    y[i] = sum;
}

kernel void strided_twin(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < 32; ++k)
        sum += x[k * n + i];
    y[i] = sum;
}

kernel void banks(global const float *x, global float *y, int n) {
    local float tile[256][32];
    int i = get_global_id(0), t = get_local_id(0);
    float sum = x[i];
    for (int row = t / 32; row < 256; row += 8)
        tile[row][t % 32] = sum + row;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 512; ++k)
        sum += tile[(t + k) % 256][k % 32];  // BankConflicts
    y[i] = sum;
}

kernel void banks_twin(global const float *x, global float *y, int n) {
    local float tile[256][33];
    int i = get_global_id(0), t = get_local_id(0);
    float sum = x[i];
    for (int row = t / 32; row < 256; row += 8)
        tile[row][t % 32] = sum + row;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 512; ++k)
        sum += tile[(t + k) % 256][k % 32];
    y[i] = sum;
}

kernel void divergent(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float v = x[i];
    if (i % 8 == 0)
        for (int k = 0; k < 512; ++k) v = v * v * 0.5f + 0.25f;  // Divergence
    y[i] = v;
}

kernel void divergent_twin(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float v = x[i];
    if (i < n / 8)
        for (int k = 0; k < 512; ++k) v = v * v * 0.5f + 0.25f;
    y[i] = v;
}

kernel void spilling(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float v = x[i], sums[32] = {0};
#pragma unroll 1
    for (int k = 0; k < 256; ++k)
        sums[k % 32] = sums[k % 32] * v + k;  // Spills
    for (int k = 0; k < 32; ++k)
        v += sums[k];
    y[i] = v;
}

kernel void spilling_twin(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float v = x[i], sums[32] = {0};
#pragma unroll 32
    for (int k = 0; k < 256; ++k)
        sums[k % 32] = sums[k % 32] * v + k;
    for (int k = 0; k < 32; ++k)
        v += sums[k];
    y[i] = v;
}

kernel void wide(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float v = x[i];
    for (int k = 0; k < 128; ++k)
        v = v * 0.99 + 0.01;  // DoublePrecision
    y[i] = v;
}

kernel void wide_twin(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float v = x[i];
    for (int k = 0; k < 128; ++k)
        v = v * 0.99f + 0.01f;
    y[i] = v;
}

kernel void contended(global const float *x, global int *y, int n) {
    int i = get_global_id(0);
    for (int k = 0; k < 8; ++k)
        atomic_add(y + (int)(x[k * n + i] * 4), 1);  // ContendedAtomics
}

kernel void contended_twin(global const float *x, global int *y, int n) {
    local int bins[256];
    int i = get_global_id(0), t = get_local_id(0);
    bins[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 8; ++k)
        atomic_add(bins + (int)(x[k * n + i] * 4), 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < 4)
        atomic_add(y + t, bins[t]);
}

kernel void waiting(global const float *x, global float *y, int n) {
    local float tile[256];
    int i = get_global_id(0), t = get_local_id(0);
    if (t < 32)
        for (int at = t; at < 256; at += 32) {
            float v = x[i - t + at];
            for (int k = 0; k < 128; ++k) v = v * v * 0.5f + 0.25f;
            tile[at] = v;
        }
    barrier(CLK_LOCAL_MEM_FENCE);  // BarrierWait
    y[i] = tile[255 - t];
}

kernel void waiting_twin(global const float *x, global float *y, int n) {
    local float tile[256];
    int i = get_global_id(0), t = get_local_id(0);
    float v = x[i];
    for (int k = 0; k < 128; ++k) v = v * v * 0.5f + 0.25f;
    tile[t] = v;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = tile[255 - t];
}

// This fault is in the launch, which has four groups more than the device has compute units. The twin's has as many.
kernel void tail(global const float *x, global float *y, int n) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        float a = x[i], b = a / 2, c = a / 3, d = a / 4;
        for (int k = 0; k < 2048; ++k) a = a * b + c, b = b * c + d, c = c * d + a, d = d * a + b;  // LastWave
        y[i] = a + b + c + d;
    }
}

kernel void tail_twin(global const float *x, global float *y, int n) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        float a = x[i], b = a / 2, c = a / 3, d = a / 4;
        for (int k = 0; k < 2048; ++k) a = a * b + c, b = b * c + d, c = c * d + a, d = d * a + b;
        y[i] = a + b + c + d;
    }
}

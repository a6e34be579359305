import pytest

from rcpnb.agents.counters.opencl.hazards import Hazard, in_binary, in_source, with_includes

K = "kernel void k(global int *x) { %s }"
CASES = [
    (K % "x[0] = 1; /* printf(x) */ // printf", "", None),
    ('kernel void other() { printf("}"); }' + K % "x[0]++;", "", None),
    ('void say() { printf("a"); } void relay() { say(); }' + K % "relay();", "", Hazard.PRINTF),
    ("#define LOG(x) \\\n printf(x)\n" + K % 'LOG("a");', "", Hazard.PRINTF),
    (K % 'LOG("a");', "-D LOG=printf", Hazard.PRINTF),
    ('#define MAKE(n) kernel void n() { printf("a"); }\nMAKE(k)', "", Hazard.PRINTF),
    ('#define NAME(n) my_##n\nvoid NAME(say)() { printf("a"); }' + K % "my_say();", "", Hazard.PRINTF),
    (K % '\n#if A\n if (x) {\n#else\n if (!x) {\n#endif\n printf("a"); }', "", Hazard.PRINTF),
    (K % "enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{ x[0]++; });", "-cl-std=CL2.0", Hazard.ENQUEUE),
    ("global int calls = 0;" + K % "calls++;", "", Hazard.VARIABLES),
    ("int a, calls[2 * (3)] = {1, 2};" + K % "calls[0]++;", "-cl-std=CL2.0", Hazard.VARIABLES),
    ("struct { int n; } state;" + K % "state.n++;", "-cl-std=CL3.0", Hazard.VARIABLES),
    ("global atomic_int n = ATOMIC_VAR_INIT(0);" + K % "atomic_fetch_add(&n, 1);", "-cl-std=CL2.0", Hazard.VARIABLES),
    (K % "static global int calls; calls++;", "-cl-std=CL2.0", Hazard.VARIABLES),
    ("global int unused;" + K % "x[0]++;", "-cl-std=CL2.0", None),
    ("constant int t[] = {1}; static inline int f(void) { return t[0]; }" + K % "x[0] = f();", "-cl-std=CL2.0", None),
    ("typedef struct { int a; } P; struct Q {}; enum { A };" + K % "P p; struct Q q; x[A]++;", "-cl-std=CL2.0", None),
    ("typedef struct N { global struct N *next; } Node; kernel void k(global Node *n) {}", "", Hazard.POINTERS),
    ("kernel void k(global int *global *rows) {}", "", Hazard.POINTERS),
    ("kernel __attribute__((vec_type_hint(int))) void k(global int *a, global int *b) { *a = *b * *b; }", "", None),
    ('#include "gone.h"\n' + K % "", "", Hazard.UNREAD),
]  # fmt: skip


@pytest.mark.parametrize(("source", "options", "hazard"), CASES)
def test_only_what_the_kernel_reaches_counts(source, options, hazard):
    assert in_source(source, options, "k", has_other_svm=False) == ({hazard} if hazard else set())


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("kernel void k(ulong address) { ++*(global int *)address; }", {Hazard.POINTERS}),
        ("kernel void k(global ulong *table) { ++*(global int *)table[0]; }", {Hazard.POINTERS}),
        ("kernel void k(global int *x, long offset) { ++*(global int *)((global char *)x + offset); }", set()),
        ("#define COUNTER(x) global int x = 0\nCOUNTER(n);\nkernel void k() { ++n; }", {Hazard.VARIABLES}),
        ("#ifdef __cplusplus\n#include <iterator>\n#endif\nkernel void k() {}", set()),
    ],
)
def test_addresses_kept_as_numbers_and_what_the_preprocessor_hides(source, found):
    assert in_source(source, "-cl-std=CL3.0", "k", has_other_svm=False) == found


def test_includes_are_followed_through_a_cycle():
    files = {"a.h": '#include "b.h"\n', "b.h": '#include <a.h>\nvoid say() { printf("a"); }\n'}
    source = with_includes('#include "a.h"\n' + K % "say();", files.get)
    assert in_source(source, "", "k", has_other_svm=False) == {Hazard.PRINTF}


def test_ptx():
    assert in_binary(b".entry k(\n.param .u64 .ptr .global .align 4 k_param_0)\nld.global.f32") == set()
    assert in_binary(b".extern .func vprintf\n.global .align 4 .u32 calls;") == {Hazard.PRINTF, Hazard.VARIABLES}

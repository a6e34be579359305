import pytest

from rcpnb.core.analysis.rules.engine.library_kernels import name_in_advice
from rcpnb.core.util.kernel_names import bare_name, distinct_names, short_name


@pytest.mark.parametrize(
    ("name", "bare", "beginning"),
    [
        (
            "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, P<float> >(P<float>)",
            "kernel",
            "internal::",
        ),
        ("std::enable_if<(3)<(4), void>::type k<3>(int)", "k", "k<3>"),
        ("std::enable_if_t<(a>b), void> (anonymous namespace)::k<3>(int)", "k", "k<3>"),
        ("decltype ((f)({parm#1})) k<int>(int)", "k", "k<int>"),
        ("void k<(3>2), (1<4)>(float*)", "k", "k<"),
        ("void at::native::(anonymous namespace)::f<4, g(T&)::{lambda()#3}::operator()() const>(int)", "f", "f<"),
        ("void outer<int>::inner<2>(int)", "inner", "outer<int>"),
        ("void cut_short<4, Functor<float, st", "cut_short", "cut_short<4"),
        ("k(float*) [clone .kd]", "k", "k("),
        ("dpnp::tensor::kernels::add::add_kernel<float, sycl::_V1::half>", "add_kernel", "add_kernel<float, half>"),
        ("saxpy.kd", "saxpy.kd", "saxpy.kd"),
    ],
)
def test_a_kernel_goes_by_its_own_name_everywhere(name, bare, beginning):
    assert bare_name(name) == name_in_advice(name) == bare
    assert short_name(name).startswith(beginning)


def elementwise(functor, width=4):
    work = f"at::native::BinaryFunctor<float, float, float, at::native::binary_internal::{functor}<float> >"
    return f"void at::native::vectorized_elementwise_kernel<{width}, {work}, std::array<char*, 3ul> >(int, {work})"


def test_long_names_become_short_and_stay_distinct():
    tile = "Cijk_Ailk_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs_MT32x32x64_MI16x16x1_SN_LDSB"
    gemm = "cutlass_80_simt_sgemm_128x32_8x5_nn_align1"
    overload = "void geometry::transform_all_of_the_points_in_place({})"
    expected = {
        elementwise("DivFunctor"): "DivFunctor in vectorized_elementwise_kernel",
        elementwise("half_copy"): "half_copy in vectorized_elementwise_kernel",
        elementwise("MulFunctor"): "MulFunctor in vectorized_elementwise_kernel [4]",
        elementwise("MulFunctor", 8): "MulFunctor in vectorized_elementwise_kernel [8]",
        f"void cutlass::Kernel2<{gemm}>({gemm}::Params)": gemm,
        f"void cutlass__5x_cudnn::Kernel<{gemm}6>({gemm}6::Params)": f"{gemm}6",
        f"{tile}0_WG8": f"{tile[:52]}… [LDSB0]",
        f"{tile}1_WG8": f"{tile[:52]}… [LDSB1]",
        overload.format("float"): "geometry::transform_all_of_the_points_in_place #1",
        overload.format("float*"): "geometry::transform_all_of_the_points_in_place #2",
        "void gemm<float, 32>(float*)": "gemm<float, 32>(float*)",
        "saxpy": "saxpy",
    }

    assert distinct_names(expected) == expected

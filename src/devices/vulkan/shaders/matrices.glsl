// Square cooperative matrices of F16, with sums in F32. It comes before common.glsl.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(constant_id = 14) const uint kSubgroupSize = 32;
layout(constant_id = 15) const uint kSide = 16;

#define LeftMatrix coopmat<float16_t, gl_ScopeSubgroup, kSide, kSide, gl_MatrixUseA>
#define RightMatrix coopmat<float16_t, gl_ScopeSubgroup, kSide, kSide, gl_MatrixUseB>
#define SumMatrix coopmat<float, gl_ScopeSubgroup, kSide, kSide, gl_MatrixUseAccumulator>
#define kByRows gl_CooperativeMatrixLayoutRowMajor
#define kByColumns gl_CooperativeMatrixLayoutColumnMajor

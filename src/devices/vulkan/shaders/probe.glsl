// The build preprocesses this to learn whether glslc is new enough.
#version 460
#extension GL_EXT_integer_dot_product : require
#extension GL_KHR_cooperative_matrix : require

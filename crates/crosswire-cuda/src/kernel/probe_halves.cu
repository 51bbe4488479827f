// Put after each program: teaches probe.cu the 16-bit floats, if the program included them.
#ifdef __CUDA_FP16_TYPES_EXIST__
; namespace cw_probe { CW_CLASS(__half, cw_half, 2) CW_CLASS(__half2, cw_half, 2) }
#endif
#ifdef __CUDA_BF16_TYPES_EXIST__
; namespace cw_probe { CW_CLASS(__nv_bfloat16, cw_bfloat, 2) CW_CLASS(__nv_bfloat162, cw_bfloat, 2) }
#endif

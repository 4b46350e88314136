// Marks maths that is written once for CPU and CUDA kernels.

#ifndef WEFT_OPERATORS_HOST_DEVICE_H_
#define WEFT_OPERATORS_HOST_DEVICE_H_

#ifdef __CUDACC__
#define WEFT_HOST_DEVICE __host__ __device__
#else
#define WEFT_HOST_DEVICE
#endif

#endif  // WEFT_OPERATORS_HOST_DEVICE_H_

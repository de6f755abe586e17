/* All that the rest of the library knows of NVIDIA's GPUs, as constants. It comes by base/gpu.h. */
#ifndef DEVICE_CUDA_VENDOR_H
#define DEVICE_CUDA_VENDOR_H

#define GPU_WORD "cuda" /* as in "cuda:0" */
#define GPU_MACRO COVEY_CUDA
#define GPU_MACRO_NAME "COVEY_CUDA"
#define GPU_SHARING "CUDA IPC"
#define GPU_LEGACY_STREAM ((void *)1)
#define GPU_PCI_VENDOR 0x10de
#define GPU_HANDLE_BYTES 64
/* The driver packs smaller allocations together, and would export the neighbours too. */
#define GPU_GRAIN ((size_t)2 << 20)

/* For a NIC that reads the GPU's memory: libfabric's names, and the kernel's module. */
#define GPU_FI_IFACE FI_HMEM_CUDA
#define GPU_FI_DEVICE cuda
#define GPU_FI_MAY_CALL_DRIVER 10 /* FI_OPT_CUDA_API_PERMITTED, which older headers lack */
#define GPU_PEER_MODULE "nvidia-peermem"

#endif

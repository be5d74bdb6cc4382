// Compiles only if native/limit/preload/nvidia_abi.h agrees with the headers of NVIDIA's open kernel modules.
#include <class/cl0040.h>
#include <class/cl0080.h>
#include <class/cl2080.h>
#include <ctrl/ctrl2080/ctrl2080fb.h>
#include <nv-ioctl-numbers.h>
#include <nv_escape.h>
#include <nvos.h>

#include <cstddef>

#include "nvidia_abi.h"

using namespace nvidia;

#define SAME(ours, theirs) static_assert((ours) == (theirs), "differs: " #ours)
#define FIELD(ours, field, theirs, their_field)                                                                     \
  static_assert(offsetof(ours, field) == offsetof(theirs, their_field) &&                                           \
                    sizeof(static_cast<ours*>(nullptr)->field) == sizeof(static_cast<theirs*>(nullptr)->their_field), \
                "differs: " #ours "." #field)

SAME(kAllocateRequest, _IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_ALLOC, NVOS64_PARAMETERS));
SAME(kShortAllocateRequest, _IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_ALLOC, NVOS21_PARAMETERS));
SAME(kHeapRequest, _IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_VID_HEAP_CONTROL, NVOS32_PARAMETERS));
SAME(kFreeRequest, _IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_FREE, NVOS00_PARAMETERS));
SAME(kControlRequest, _IOWR(NV_IOCTL_MAGIC, NV_ESC_RM_CONTROL, NVOS54_PARAMETERS));

#define ALLOCATE(ours, theirs)                 \
  FIELD(ours, client, theirs, hRoot);          \
  FIELD(ours, parent, theirs, hObjectParent);  \
  FIELD(ours, handle, theirs, hObjectNew);     \
  FIELD(ours, object_class, theirs, hClass);   \
  FIELD(ours, parameters, theirs, pAllocParms); \
  FIELD(ours, status, theirs, status)
ALLOCATE(Allocate, NVOS64_PARAMETERS);
ALLOCATE(ShortAllocate, NVOS21_PARAMETERS);

FIELD(MemoryParameters, flags, NV_MEMORY_ALLOCATION_PARAMS, flags);
FIELD(MemoryParameters, attributes, NV_MEMORY_ALLOCATION_PARAMS, attr);
FIELD(MemoryParameters, size, NV_MEMORY_ALLOCATION_PARAMS, size);
FIELD(CardParameters, instance, NV0080_ALLOC_PARAMETERS, deviceId);

FIELD(Heap, client, NVOS32_PARAMETERS, hRoot);
FIELD(Heap, parent, NVOS32_PARAMETERS, hObjectParent);
FIELD(Heap, function, NVOS32_PARAMETERS, function);
FIELD(Heap, status, NVOS32_PARAMETERS, status);
FIELD(Heap, handle, NVOS32_PARAMETERS, data.AllocSize.hMemory);
FIELD(Heap, handle, NVOS32_PARAMETERS, data.Free.hMemory);
FIELD(Heap, flags, NVOS32_PARAMETERS, data.AllocSize.flags);
FIELD(Heap, attributes, NVOS32_PARAMETERS, data.AllocSize.attr);
FIELD(Heap, size, NVOS32_PARAMETERS, data.AllocSize.size);

FIELD(Free, client, NVOS00_PARAMETERS, hRoot);
FIELD(Free, parent, NVOS00_PARAMETERS, hObjectParent);
FIELD(Free, handle, NVOS00_PARAMETERS, hObjectOld);
FIELD(Free, status, NVOS00_PARAMETERS, status);

FIELD(Control, client, NVOS54_PARAMETERS, hClient);
FIELD(Control, object, NVOS54_PARAMETERS, hObject);
FIELD(Control, command, NVOS54_PARAMETERS, cmd);
FIELD(Control, parameters, NVOS54_PARAMETERS, params);
FIELD(Control, parameters_size, NVOS54_PARAMETERS, paramsSize);
FIELD(Control, status, NVOS54_PARAMETERS, status);

SAME(sizeof(SizeEntry), sizeof(NV2080_CTRL_FB_INFO));
FIELD(SizeEntry, index, NV2080_CTRL_FB_INFO, index);
FIELD(SizeEntry, kib, NV2080_CTRL_FB_INFO, data);
FIELD(SizeList, count, NV2080_CTRL_FB_GET_INFO_PARAMS, fbInfoListSize);
FIELD(SizeList, entries, NV2080_CTRL_FB_GET_INFO_PARAMS, fbInfoList);
FIELD(SizeList, count, NV2080_CTRL_FB_GET_INFO_V2_PARAMS, fbInfoListSize);
SAME(sizeof(uint32_t), offsetof(NV2080_CTRL_FB_GET_INFO_V2_PARAMS, fbInfoList));

SAME(kVideoMemoryClass, NV01_MEMORY_LOCAL_USER);
SAME(kCardClass, NV01_DEVICE_0);
SAME(kSubdeviceClass, NV20_SUBDEVICE_0);
SAME(kHeapAllocate, NVOS32_FUNCTION_ALLOC_SIZE);
SAME(kHeapFree, NVOS32_FUNCTION_FREE);
SAME(kAddressSpaceOnly, NVOS32_ALLOC_FLAGS_VIRTUAL);
// A range of bits is written there as HIGH:LOW.
SAME(kPlaceShift, (false ? NVOS32_ATTR_LOCATION));
SAME(kPlaceShift + 1, (true ? NVOS32_ATTR_LOCATION));
SAME(kOnCard, NVOS32_ATTR_LOCATION_VIDMEM);
SAME(kOnHost, NVOS32_ATTR_LOCATION_PCI);
SAME(kAskSizes, NV2080_CTRL_CMD_FB_GET_INFO);
SAME(kAskSizesInline, NV2080_CTRL_CMD_FB_GET_INFO_V2);
SAME(kRamSize, NV2080_CTRL_FB_INFO_INDEX_RAM_SIZE);
SAME(kTotalRamSize, NV2080_CTRL_FB_INFO_INDEX_TOTAL_RAM_SIZE);
SAME(kHeapSize, NV2080_CTRL_FB_INFO_INDEX_HEAP_SIZE);
SAME(kHeapFreeSize, NV2080_CTRL_FB_INFO_INDEX_HEAP_FREE);
SAME(kUsableRamSize, NV2080_CTRL_FB_INFO_INDEX_USABLE_RAM_SIZE);
SAME(kOk, NV_OK);
SAME(kNoMemory, NV_ERR_NO_MEMORY);

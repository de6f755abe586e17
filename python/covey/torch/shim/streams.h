/* CUDA's streams through c10's neutral interface, so that the shim needs no CUDA toolkit. */
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include <dlfcn.h>

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace covey
{

inline c10::impl::VirtualGuardImpl cuda()
{
    return {c10::DeviceType::CUDA};
}

/* These two are of high priority, so that they are not among those that PyTorch lends to futures or
 * to most users. The first is for copies that the host waits for, and no call ever holds it up. */
inline c10::Stream delivery_stream(c10::Device device)
{
    static std::mutex mutex;
    static std::map<c10::DeviceIndex, c10::Stream> streams;
    std::lock_guard lock(mutex);
    if (!streams.count(device.index()))
        streams.emplace(device.index(), cuda().getStreamFromGlobalPool(device, true));
    return streams.at(device.index());
}

inline c10::Stream side_stream(c10::Device device)
{
    c10::Stream taken = delivery_stream(device), stream = taken;
    while (stream == taken)
        stream = cuda().getStreamFromGlobalPool(device, true);
    return stream;
}

/* As the driver names it. */
inline void *stream_handle(c10::Stream stream)
{
    void *const legacy = reinterpret_cast<void *>(1), *handle = stream.native_handle();
    return handle ? handle : legacy;
}

/* c10::Stream cannot tell in PyTorch 2.11. */
inline bool is_capturing(c10::Stream stream)
{
    static const auto query = reinterpret_cast<int (*)(void *, int *)>(
        dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuStreamIsCapturing"));
    int state = 0;
    return query && stream.native_handle() && query(stream.native_handle(), &state) == 0 && state;
}

/* The end of the stream's work so far. */
inline std::shared_ptr<c10::Event> mark(c10::Stream stream)
{
    auto event = std::make_shared<c10::Event>(stream.device_type());
    event->record(stream);
    return event;
}

} // namespace covey

/* What Python sees of the shim. The rest is called through c10d::Backend. */
#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "debug.h"
#include "narrow.h"
#include "origin.h"
#include "window.h"

namespace py = pybind11;
using covey::Backend;
using covey::Window;

/* Python is still whole, so tensors can be freed and futures completed. */
static void end_process(bool has_daemons)
{
    covey::Communicator::close_all();
    covey::HostWork::flush();
    /* A daemon thread that came back for the GIL after Python's end would abort the process. */
    if (has_daemons)
        std::this_thread::sleep_for(covey::milliseconds(200));
}

PYBIND11_MODULE(covey_shim, module)
{
    using namespace py::literals;
    using unlocked = py::call_guard<py::gil_scoped_release>;
    py::class_<Backend, c10d::Backend, Backend::Handle>(module, "Backend")
        .def(py::init([](const Backend::Store &store, int rank, int size,
                         covey::milliseconds timeout, const std::string &name,
                         const covey::Ranks &ranks, bool deferred) {
                 return c10::make_intrusive<Backend>(store, rank, size, timeout, name, ranks,
                                                     deferred);
             }),
             "store"_a, "rank"_a, "size"_a, "timeout"_a, "name"_a = "world",
             "global_ranks"_a = covey::Ranks(), "deferred"_a = false)
        .def_static("from_env", &Backend::from_env, unlocked())
        .def("agree", &Backend::agree, unlocked())
        .def("grow", &Backend::grow, unlocked())
        .def("drop_batch", &Backend::drop_batch, unlocked())
        .def("revoke", &Backend::revoke, unlocked())
        .def("wind_up", &Backend::wind_up, unlocked())
        .def("synchronize", &Backend::synchronize, unlocked())
        .def("_set_default_timeout", &Backend::setTimeout)
        .def_property_readonly("is_newcomer", &Backend::is_newcomer)
        .def_property_readonly("has_failed", &Backend::has_failed)
        .def_property_readonly("options", &Backend::getBackendOptions)
        /* new_group calls it on those who are not members, but new groups meet through the store.
         */
        .def("perform_nocolor_split", [](Backend &, const py::object &) {});
    module.def("end_process", end_process, unlocked());
    module.def("track_origins", covey::track_origins);
    module.def("choose_wire", [](int32_t wire, uint64_t seed, std::optional<at::Tensor> offset) {
        covey::Narrowing::chosen = {wire, seed, std::move(offset)};
    });

    py::class_<Window, std::shared_ptr<Window>>(module, "Window")
        .def_readonly("serial", &Window::serial)
        .def_readonly("is_direct", &Window::is_direct)
        .def_property_readonly("address",
                               [](const Window &window) {
                                   return reinterpret_cast<uintptr_t>(window.pointer(window.rank));
                               })
        .def_property_readonly("on_device", &Window::on_device)
        .def("fence", &Window::fence, unlocked())
        .def("fetch", &Window::fetch, unlocked())
        .def("alltoallv", &Window::alltoallv, unlocked());
    module.def("window_of", covey::window_of, unlocked());
    module.def("symmetric_bytes", covey::symmetric_bytes, unlocked());
    module.def("choose_window", [](std::shared_ptr<Window> window) {
        return std::exchange(Window::chosen, std::move(window));
    });
    covey::offer_symmetric_memory();
    covey::offer_debug_handlers();
}

/* PyTorch has let go of the GIL when it calls a backend, and to get it back may take 5 ms. But only
 * a thread itself changes its stack, so it can read that without. The GIL is needed to learn the
 * text of a line, once; and every time under a Python whose frames we do not know. */
#include "origin.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>

#include <pybind11/pybind11.h>

#include <frameobject.h>

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030E0000
#define COVEY_KNOWS_FRAMES
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#endif

namespace covey
{

/* ---- What differs between Pythons ---- */

static auto *innermost_frame(const PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#elif PY_VERSION_HEX >= 0x030B0000
    return thread->cframe->current_frame;
#else
    return thread->frame;
#endif
}

static int instruction_of(PyFrameObject *frame)
{
#if PY_VERSION_HEX >= 0x030B0000
    return PyFrame_GetLasti(frame);
#else
    return frame->f_lasti;
#endif
}

#ifdef COVEY_KNOWS_FRAMES
/* Null for a frame that only marks where C has called Python. */
static const void *code_of(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return frame->owner == FRAME_OWNED_BY_CSTACK ? nullptr : frame->f_executable;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK ? nullptr : frame->f_code;
#else
    return frame->f_code;
#endif
}

static int instruction_of(_PyInterpreterFrame *frame)
{
    return _PyInterpreterFrame_LASTI(frame) * static_cast<int>(sizeof(_Py_CODEUNIT));
}
#endif

/* ---- The lines that have been seen ---- */

namespace
{

class Origins
{
  public:
    explicit Origins(std::vector<std::string> libraries) : libraries_(std::move(libraries))
    {
    }

    /* Needs no GIL. Gives nothing if the line has yet to be learnt. */
    std::optional<const char *> recall([[maybe_unused]] const PyThreadState *thread)
    {
#ifdef COVEY_KNOWS_FRAMES
        std::lock_guard lock(mutex_);
        for (auto *frame = innermost_frame(thread); frame; frame = frame->previous) {
            if (!code_of(frame))
                continue;
            auto code = codes_.find(code_of(frame));
            if (code == codes_.end())
                return std::nullopt;
            if (!code->second.is_users)
                continue;
            auto text = code->second.texts.find(instruction_of(frame));
            if (text == code->second.texts.end())
                return std::nullopt;
            return text->second.c_str();
        }
        return nullptr;
#else
        return std::nullopt;
#endif
    }

    /* Needs the GIL. */
    const char *learn()
    {
        using pybind11::reinterpret_steal;
        auto held = pybind11::reinterpret_borrow<pybind11::object>(object(PyEval_GetFrame()));
        while (held) {
            auto *frame = reinterpret_cast<PyFrameObject *>(held.ptr());
            Code *code = find(reinterpret_steal<pybind11::object>(object(PyFrame_GetCode(frame))));
            if (!code || code->is_users)
                return code ? text_of(*code, frame) : nullptr;
            held = reinterpret_steal<pybind11::object>(object(PyFrame_GetBack(frame)));
        }
        return nullptr;
    }

  private:
    struct Code {
        pybind11::object kept; /* so that no other gets its address */
        std::string file, function;
        bool is_users;
        std::unordered_map<int, std::string> texts; /* by instruction: a line takes a search */
    };

    template <typename Struct> static PyObject *object(Struct *pointer)
    {
        return reinterpret_cast<PyObject *>(pointer);
    }

    static std::string utf8(const pybind11::object &text)
    {
        return text.attr("encode")("utf-8", "backslashreplace").cast<std::string>();
    }

    /* Null once a program that generates code has filled the table. */
    Code *find(const pybind11::object &code)
    {
        constexpr size_t most_codes = 16384;
        if (auto known = codes_.find(code.ptr()); known != codes_.end())
            return &known->second;
        if (codes_.size() >= most_codes)
            return nullptr;
        std::string file = utf8(code.attr("co_filename"));
        auto holds = [&](const std::string &library) { return file.rfind(library, 0) == 0; };
        bool is_users = std::none_of(libraries_.begin(), libraries_.end(), holds);
        Code made{code, file, utf8(code.attr("co_name")), is_users, {}};
        std::lock_guard lock(mutex_);
        return &codes_.try_emplace(code.ptr(), std::move(made)).first->second;
    }

    const char *text_of(Code &code, PyFrameObject *frame)
    {
        std::lock_guard lock(mutex_);
        std::string &text = code.texts[instruction_of(frame)];
        if (text.empty())
            text = code.file + ":" + std::to_string(PyFrame_GetLineNumber(frame)) + " in " +
                   code.function;
        return text.c_str();
    }

    const std::vector<std::string> libraries_;
    /* `codes_` is changed under both this and the GIL, and read under either. No Python runs under
     * this. */
    std::mutex mutex_;
    std::unordered_map<const void *, Code> codes_;
};

} // namespace

static std::atomic<Origins *> origins; /* never freed, since calls outlive static objects */

void track_origins(std::vector<std::string> libraries)
{
    origins = new Origins(std::move(libraries));
}

const char *current_origin()
{
    Origins *known = origins;
    const PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : nullptr;
    if (!known || !thread || !innermost_frame(thread))
        return nullptr;
    if (std::optional<const char *> text = known->recall(thread))
        return *text;
    pybind11::gil_scoped_acquire gil;
    try {
        return known->learn();
    } catch (const pybind11::error_already_set &) {
        return nullptr; /* the call must still be made, or the ranks would be out of step */
    }
}

} // namespace covey

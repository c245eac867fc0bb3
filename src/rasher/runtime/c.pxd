# The C types and functions that compiled modules use. c.pyi shows the same to the type checker.

from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN, ceil, fabs, floor
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcmp, memcpy, memmove, memset

ctypedef int8_t i8
ctypedef int16_t i16
ctypedef int32_t i32
ctypedef int64_t i64
ctypedef uint8_t u8
ctypedef uint16_t u16
ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef uint64_t Word
ctypedef float f32

ctypedef u8* Bytes
ctypedef Py_ssize_t* Ints
ctypedef double* Floats
ctypedef Word* Words
ctypedef void* Address
ctypedef char* Text
ctypedef PyObject* Raw

ctypedef fused Unsigned:
    u8
    u16
    u32
    u64

ctypedef fused Signed:
    i8
    i16
    i32

ctypedef Py_ssize_t (*Kernel)(Address out, Address w, Address x, Py_ssize_t n, Py_ssize_t extra) noexcept nogil
ctypedef double (*OnFloats)(double w, double x) noexcept nogil
ctypedef Word (*Compiled)(Words table, Words arguments) noexcept
ctypedef Py_ssize_t (*LoopPart)(
    Address table, Address environment, Py_ssize_t limit, Bytes out, Py_ssize_t start, Py_ssize_t end
) noexcept nogil
ctypedef object (*Monad)(object x)
ctypedef Word (*WordMonad)(Word x) except -1
ctypedef Word (*WordDyad)(Word w, Word x) except -1
ctypedef object (*Dyad)(object w, object x)
ctypedef PyObject* (*RawMonad)(PyObject* x) noexcept
ctypedef PyObject* (*RawDyad)(PyObject* w, PyObject* x) noexcept
ctypedef void (*Destructor)(PyObject* value) noexcept
ctypedef void (*SignalHandler)(int number) noexcept nogil
ctypedef int cint

cdef struct Entry:
    Kernel run
    u8 form
    u8 input
    u8 result
    u8 fallible

cdef struct Library:
    char* index
    Entry* entries

cdef extern from * nogil:
    """
    extern void* rasher_libraries[];
    Py_ssize_t rasher_best_level(void);
    Py_ssize_t rasher_fetch_add(Py_ssize_t*, Py_ssize_t);
    Py_ssize_t rasher_exchange(Py_ssize_t*, Py_ssize_t);
    Py_ssize_t rasher_load(Py_ssize_t*);
    void rasher_pause(void);
    """
    Address libraries "rasher_libraries" []
    Py_ssize_t best_level "rasher_best_level" ()
    Py_ssize_t atomic_add "rasher_fetch_add" (Ints place, Py_ssize_t amount)
    Py_ssize_t atomic_exchange "rasher_exchange" (Ints place, Py_ssize_t value)
    Py_ssize_t atomic_load "rasher_load" (Ints place)
    void pause "rasher_pause" ()
    Address alloca(size_t size)
    Py_ssize_t magnitude "llabs" (Py_ssize_t value)
    int count_ones "__builtin_popcountll" (u64 word)
    int trailing_zeros "__builtin_ctzll" (u64 word)
    int leading_zeros "__builtin_clzll" (u64 word)
    void prefetch "__builtin_prefetch" (Address place)
    Word attempt "RASHER_ATTEMPT" (Word call)
    bint likely(bint condition)
    bint unlikely(bint condition)

cdef extern from "Python.h" nogil:
    Py_ssize_t references "Py_REFCNT" (PyObject* value)
    ctypedef struct Header "PyObject":
        Address ob_type
    ctypedef struct TypeSlots "PyTypeObject":
        Py_ssize_t tp_basicsize
        Destructor tp_dealloc
        Address tp_alloc
        Address tp_free
    void incref "Py_INCREF" (PyObject* value)
    void decref_any "Py_DECREF" (PyObject* value)
    void deallocate "_Py_Dealloc" (PyObject* value)
    double float_value "PyFloat_AS_DOUBLE" (PyObject* value)
    SignalHandler PyOS_setsig(int number, SignalHandler handler)
    Address PyThread_allocate_lock()
    int PyThread_acquire_lock(Address lock, int wait)
    int PyThread_acquire_lock_timed(Address lock, long long microseconds, int interruptible)
    void PyThread_free_lock(Address lock)
    void PyThread_release_lock(Address lock)
    unsigned long PyThread_start_new_thread(void (*function)(Address) noexcept nogil, Address argument)

cdef extern from "Python.h":
    ctypedef struct Py_buffer:
        Address buf
        Py_ssize_t len
    int PyObject_GetBuffer(object exporter, Py_buffer* view, int flags) except -1
    void PyBuffer_Release(Py_buffer* view)
    void raise_pending "PyErr_Occurred" () except *
    int PyErr_CheckSignals() except -1
    bytes PyBytes_FromStringAndSize(char* data, Py_ssize_t size)
    object PyMemoryView_FromMemory(char* data, Py_ssize_t size, int flags)
    str PyUnicode_FromKindAndData(int width, Address data, Py_ssize_t size)
    int PyUnicode_KIND(object text)
    Address PyUnicode_DATA(object text)

/* tare.h: marks the stages of a C or C++ program for `tare run`. It needs no library or link flag.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *   TARE_REGION("blur");               opens a region that lasts to the end of the scope
 *   TARE_REGION_NO_PROFILING("lum");   emits no code: the stage is billed to the region around it
 *
 *   tare_region stage = tare_current();   in the caller
 *   TARE_ADOPT(stage);                    in a worker: it is in that region to the end of the scope
 *
 * A probe reads no clock: it stores an id that tare samples from outside. Without tare it stores nothing.
 * Names are string literals. Define TARE_DISABLE to compile every probe out.
 */
#ifndef TARE_H
#define TARE_H

#include <stddef.h>
#include <stdint.h>

typedef uint32_t tare_region;

#define TARE_REGION_NO_PROFILING(name) (void)sizeof("" name)

#if defined(TARE_DISABLE) || !defined(__GNUC__) || !defined(__linux__)

#define TARE_REGION(name) TARE_REGION_NO_PROFILING(name)
#define TARE_ADOPT(region) (void)(region)
#define tare_current() 0u

#else

#pragma GCC diagnostic push
#ifdef __cplusplus
/* One text serves both languages, so it is written as C. */
#pragma GCC diagnostic ignored "-Wold-style-cast"
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
extern "C" {
#endif

#define TARE_INLINE_ static __inline__ __attribute__((always_inline, unused))
#define TARE_COLD_ static __attribute__((noinline, cold, unused))

/* Weak, so that no link flag is needed; renamed, so that it cannot clash with <dlfcn.h>. */
extern void *tare_dlsym_(void *, const char *) __asm__("dlsym") __attribute__((weak));

typedef uint64_t *(*tare_lane_function_)(void);
typedef uint32_t (*tare_region_function_)(uint32_t, const char *, size_t, uint64_t *);

/* A thread's lane holds its current region, and from byte 16 on a counter for each region. */
typedef struct {
    uint64_t *lane;
    uint64_t outer;
} tare_guard_;

/* tare.profile() can load the agent at any time, and then moves the environment. So a thread that finds no
 * agent remembers where the environment was, and asks again once it is elsewhere. */
extern char **tare_environ_ __asm__("environ");

/* The lane's address; or, if odd, what tare_era_() was when there was none. */
static __thread uintptr_t tare_lane_address_ __attribute__((unused)) = 3;
static tare_region_function_ tare_region_id_ __attribute__((unused));

TARE_INLINE_ uintptr_t tare_era_(void) {
    return (uintptr_t)__atomic_load_n(&tare_environ_, __ATOMIC_RELAXED) | 1;
}

TARE_COLD_ uint64_t *tare_ask_for_lane_(void) {
    static uintptr_t absent_in;
    uintptr_t era = tare_era_();
    uint64_t *lane = NULL;
    if (tare_dlsym_ && __atomic_load_n(&absent_in, __ATOMIC_RELAXED) != era) {
        void *found_lane = tare_dlsym_(NULL, "tare_probe_lane_v1");
        void *found_region = tare_dlsym_(NULL, "tare_probe_region_v1");
        if (found_lane && found_region) {
            tare_lane_function_ lane_function;
            tare_region_function_ region_function;
            __builtin_memcpy(&lane_function, &found_lane, sizeof found_lane);
            __builtin_memcpy(&region_function, &found_region, sizeof found_region);
            __atomic_store_n(&tare_region_id_, region_function, __ATOMIC_RELAXED);
            lane = lane_function();
        } else {
            __atomic_store_n(&absent_in, era, __ATOMIC_RELAXED);
        }
    }
    tare_lane_address_ = lane ? (uintptr_t)lane : era;
    return lane;
}

TARE_INLINE_ uint64_t *tare_lane_(void) {
    uintptr_t address = tare_lane_address_;
    if (__builtin_expect(address & 1, 0))
        return __builtin_expect(address == tare_era_(), 1) ? NULL : tare_ask_for_lane_();
    if (!address) __builtin_unreachable();
    return (uint64_t *)address;
}

TARE_INLINE_ tare_region tare_load_(uint64_t *lane) {
    return __atomic_load_n((uint32_t *)(void *)lane, __ATOMIC_RELAXED);
}

/* The fences keep the stage's work between the two stores. */
TARE_INLINE_ void tare_store_(uint64_t *lane, tare_region region) {
    __asm__ __volatile__("" ::: "memory");
    __atomic_store_n((uint32_t *)(void *)lane, region, __ATOMIC_RELAXED);
    __asm__ __volatile__("" ::: "memory");
}

/* The region that this thread is in. */
TARE_INLINE_ tare_region tare_current(void) {
    uint64_t *lane = tare_lane_();
    return lane ? tare_load_(lane) : 0;
}

/* `known` holds tare's answers for four parents, each under one more than its parent's id.
 * An answer is the counter to bump in its high half, and the region to be in in the low. */
TARE_INLINE_ tare_guard_ tare_enter_(const char *name, size_t length, uint64_t *known) {
    tare_guard_ guard;
    guard.lane = tare_lane_();
    guard.outer = 0;
    if (guard.lane) {
        tare_region outer = tare_load_(guard.lane);
        uint64_t cell = __atomic_load_n(&known[outer % 4], __ATOMIC_RELAXED);
        uint32_t answer = (uint32_t)cell;
        uint64_t *entries;
        if (__builtin_expect(cell >> 32 != outer + 1u, 0))
            answer = __atomic_load_n(&tare_region_id_, __ATOMIC_RELAXED)(outer, name, length, &known[outer % 4]);
        entries = guard.lane + 2 + (answer >> 16);
        __atomic_store_n(entries, __atomic_load_n(entries, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
        tare_store_(guard.lane, answer & 0xffff);
        guard.outer = outer;
    }
    return guard;
}

TARE_INLINE_ tare_guard_ tare_adopt_(tare_region region) {
    tare_guard_ guard;
    guard.lane = tare_lane_();
    guard.outer = 0;
    if (guard.lane) {
        guard.outer = tare_load_(guard.lane);
        tare_store_(guard.lane, region);
    }
    return guard;
}

TARE_INLINE_ void tare_leave_(tare_guard_ *guard) {
    if (guard->lane) tare_store_(guard->lane, (tare_region)guard->outer);
}

#ifdef __cplusplus
}
#endif
#pragma GCC diagnostic pop

#define TARE_JOIN_(left, right) left##right
#define TARE_GUARD_(number) tare_guard_ TARE_JOIN_(tare_guard_at_, number) __attribute__((cleanup(tare_leave_), unused))
#define TARE_REGION_(name, number)                          \
    static uint64_t TARE_JOIN_(tare_known_at_, number)[4]; \
    TARE_GUARD_(number) = tare_enter_("" name, sizeof("" name) - 1, TARE_JOIN_(tare_known_at_, number))
#define TARE_ADOPT_(region, number) TARE_GUARD_(number) = tare_adopt_(region)

#define TARE_REGION(name) TARE_REGION_(name, __COUNTER__)
#define TARE_ADOPT(region) TARE_ADOPT_(region, __COUNTER__)

#endif
#endif

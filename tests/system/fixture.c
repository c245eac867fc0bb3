/* Functions for test_system_ffi.py to call. */
#include <stdint.h>
#include <stdio.h>

typedef struct { uint8_t tag; double weight; int16_t pair[2]; } Item;
typedef struct { float x, y; } Point;
typedef struct { int32_t *data; uint64_t length; } Span;

uint64_t same(uint64_t x) { return x; }
int8_t negate(int8_t x) { return -x; }
double mixed(int8_t a, uint16_t b, float c, int64_t d, double e) { return e + a + b + c + d; }
int32_t subtract(int32_t a, int32_t b) { return a - b; }
void increment(int32_t *x, int32_t n) { while (n--) x[n]++; }
int32_t count_up(uint8_t *out, int32_t n) { for (int i = 0; i < n; i++) out[i] = 250 + i; return n; }
void halve(float *x, int64_t *y) { *x /= 2; *y /= 2; }
Item heavier(Item item) { item.tag++; item.weight *= 2; item.pair[1] = item.pair[0]; return item; }
Point swapped(Point p) { return (Point){p.y, p.x}; }
void retag(Item *items, int32_t n) { while (n--) items[n].tag = n; }
int32_t total(Span span) { int32_t sum = 0; while (span.length--) sum += span.data[span.length]; return sum; }
char initial(char **words, int32_t index) { return words[index][0]; }
void speak(void) { printf("from C\n"); }

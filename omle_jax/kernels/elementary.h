// Logarithms and exponentials of whole registers, to the last digit or two.
#pragma once

#include "vectors.h"

enum { DIGITS = REAL_BYTES == 4 ? 23 : 52 };

// Moves a positive number's power of two to `exponent`, and leaves it between √½ and √2.
INLINE wide normalised(wide number, wholes *exponent) {
  const wholes power = ((wholes)number - (wholes)spread(0.70710678118654752)) >> DIGITS;
  *exponent += power;
  return (wide)((wholes)number - power * ((whole)1 << DIGITS));
}

// By the series of the inverse hyperbolic tangent.
INLINE wide log_of(wide fraction, wholes exponent) {
  const wide z = (fraction - 1) / (fraction + 1);
  wide sum = {0};
#pragma GCC unroll 11
  for (int term = REAL_BYTES == 4 ? 9 : 21; term > 0; term -= 2) sum = sum * z * z + (real)2 / term;
  return sum * z + __builtin_convertvector(exponent, wide) * (real)0.69314718055994531;
}

// Of numbers up to 0. A result below the least normal number is 0.
INLINE wide exp_of(wide x) {
  const wholes power = __builtin_convertvector(x * (real)1.4426950408889634 - (real)0.5, wholes);
  const wide whole_part = __builtin_convertvector(power, wide);
  const wide rest = x - whole_part * (real)0.693145751953125 - whole_part * (real)1.4286068203094173e-6;
  wide sum = spread(1);
#pragma GCC unroll 13
  for (int term = REAL_BYTES == 4 ? 7 : 13; term > 0; term--) sum = sum * (rest * ((real)1 / term)) + 1;
  return either(x > (real)(REAL_BYTES == 4 ? -86 : -707), (wide)((wholes)sum + power * ((whole)1 << DIGITS)), (wide){0});
}

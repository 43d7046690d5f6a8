#include <stddef.h>
#include <stdint.h>

/* Pure: it keeps no state, so actors on any node get the same from it. */
uint16_t fletcher16(const uint8_t *bytes, size_t length) {
  unsigned low = 0, high = 0;
  for (size_t i = 0; i < length; i++) {
    low = (low + bytes[i]) % 255;
    high = (high + low) % 255;
  }
  return (uint16_t)(high << 8 | low);
}

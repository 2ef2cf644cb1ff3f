/* The two inner loops of matrices.ml, which sum in 128 bits. The caller keeps each index and each sum in range. */

#include <caml/mlvalues.h>
#include <stdint.h>

typedef __int128 wide __attribute__((aligned(8)));

/* A row is the record {first; count; columns; weights; _}: weights[k] stands in the column first + columns[k]. */
#define FIRST Long_val(Field(row, 0))
#define COUNT Long_val(Field(row, 1))
#define WORDS(bytes) ((const int64_t *)Bytes_val(bytes))

/* sums[i] += row · vector */
value lipcheck_add_product(value sums, value i, value row, value vector) {
  const int64_t *columns = WORDS(Field(row, 2)), *weights = WORDS(Field(row, 3)), *x = WORDS(vector) + FIRST;
  wide sum = 0;
  for (intnat k = 0, n = COUNT; k < n; k++) sum += (wide)weights[k] * x[columns[k]];
  ((wide *)Bytes_val(sums))[Long_val(i)] += sum;
  return Val_unit;
}

/* sums += factor row */
value lipcheck_add_multiple(value sums, value factor, value row) {
  const int64_t *columns = WORDS(Field(row, 2)), *weights = WORDS(Field(row, 3)), c = Long_val(factor);
  wide *y = (wide *)Bytes_val(sums) + FIRST;
  for (intnat k = 0, n = COUNT; k < n; k++) y[columns[k]] += (wide)weights[k] * c;
  return Val_unit;
}

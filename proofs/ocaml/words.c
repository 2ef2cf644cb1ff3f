/* The two inner loops of matrices.ml, which sum in 128 bits. The caller keeps each index and each sum in range. */

#include <caml/mlvalues.h>
#include <stdint.h>

typedef __int128 wide __attribute__((aligned(8)));

#define WORDS(bytes) ((const int64_t *)Bytes_val(bytes))
#define COUNT(bytes) (caml_string_length(bytes) / 8)

/* A row is the record {first; columns; weights; _}: weights[k] stands in the column first + columns[k]. */

/* sums[i] += row · vector */
value lipcheck_add_product(value sums, value i, value row, value vector) {
  const int64_t *columns = WORDS(Field(row, 1)), *weights = WORDS(Field(row, 2));
  const int64_t *x = WORDS(vector) + Long_val(Field(row, 0));
  wide sum = 0;
  for (size_t k = 0, n = COUNT(Field(row, 1)); k < n; k++) sum += (wide)weights[k] * x[columns[k]];
  ((wide *)Bytes_val(sums))[Long_val(i)] += sum;
  return Val_unit;
}

/* sums += vector[i] row */
value lipcheck_add_multiple(value sums, value i, value row, value vector) {
  const int64_t *columns = WORDS(Field(row, 1)), *weights = WORDS(Field(row, 2)), c = WORDS(vector)[Long_val(i)];
  wide *y = (wide *)Bytes_val(sums) + Long_val(Field(row, 0));
  if (c != 0)
    for (size_t k = 0, n = COUNT(Field(row, 1)); k < n; k++) y[columns[k]] += (wide)weights[k] * c;
  return Val_unit;
}

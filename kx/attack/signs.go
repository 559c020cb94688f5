package attack

// Inputs, outputs and hidden units are signs, packed with a set bit for -1.

// signs are in the order of their bits.
var signs = [2]int{1, -1}

func bitOf(sign int) byte        { return byte(sign>>1) & 1 }
func bitAt(x []byte, j int) byte { return x[j>>3] >> (j & 7) & 1 }
func signAt(x []byte, j int) int { return 1 - 2*int(bitAt(x, j)) }
func abs(n int) int              { return max(n, -n) }

func setSign(x []byte, j, sign int) { x[j>>3] = x[j>>3]&^(1<<(j&7)) | bitOf(sign)<<(j&7) }

func localField(x []byte, w []int8) (h int) {
	for j, weight := range w {
		h += int(weight) * signAt(x, j)
	}
	return h
}

// The products with a matrix of signs go four columns at a time, through a
// table of the 16 patterns.

// addProducts adds Σⱼ rows[t][j]·v[j] to each dst[t].
func addProducts(dst []float64, rows [][]byte, v []float64) {
	for at := range len(v) / 8 {
		low, high := signedSums(v[8*at:]), signedSums(v[8*at+4:])
		for t, row := range rows {
			dst[t] += low[row[at]&15] + high[row[at]>>4]
		}
	}
}

func signedSums(v []float64) (sums [16]float64) {
	sums[0] = v[0] + v[1] + v[2] + v[3]
	for j := range 4 {
		for pattern := range 1 << j {
			sums[pattern|1<<j] = sums[pattern] - 2*v[j]
		}
	}
	return sums
}

// transposedProducts sets each dst[j] to Σₜ rows[t][j]·v[t].
func transposedProducts(dst []float64, rows [][]byte, v []float64) {
	for at := range len(dst) / 8 {
		var low, high [16]float64
		for t, row := range rows {
			low[row[at]&15] += v[t]
			high[row[at]>>4] += v[t]
		}
		unfold(dst[8*at:], &low)
		unfold(dst[8*at+4:], &high)
	}
}

// unfold is the transpose of signedSums. It destroys sums.
func unfold(dst []float64, sums *[16]float64) {
	for j := 3; j >= 0; j-- {
		dst[j] = 0
		for pattern := range 1 << j {
			dst[j] += sums[pattern] - sums[pattern|1<<j]
			sums[pattern] += sums[pattern|1<<j]
		}
	}
}

package attack

import "github.com/neuralkx/neuralkx/kx/tpm"

// A ruleTable is a tabulated [Rule]. A nil table stands for the machine's own
// rule, which its kernel applies.
type ruleTable struct {
	k, n, l int
	next    [2][2][2][]int8 // by bitOf σ, τ and x, then by w+L
}

func tabulate(rule Rule, p tpm.Params) *ruleTable {
	if rule == nil {
		return nil
	}
	t := &ruleTable{k: p.K, n: p.N, l: p.L}
	for _, sigma := range signs {
		for _, tau := range signs {
			for _, x := range signs {
				next := &t.next[bitOf(sigma)][bitOf(tau)][bitOf(x)]
				for w := -p.L; w <= p.L; w++ {
					*next = append(*next, int8(max(-p.L, min(p.L, rule(w, x, sigma, tau)))))
				}
			}
		}
	}
	return t
}

// learn is m.Learn by this rule.
func (t *ruleTable) learn(m *tpm.Machine, x *tpm.Inputs, a, b tpm.Outputs, c cancellation) {
	if t == nil {
		m.Learn(x, a, b)
		return
	}
	var w []int8
	for lane := 0; lane < m.Lanes() && !c.Cancelled(); lane++ {
		w = m.AppendWeights(w[:0], lane)
		for round := range x.Rounds() {
			i := x.Index(round, lane)
			if a.At(i) != b.At(i) {
				continue
			}
			hidden := m.Hidden()[round*m.Lanes()+lane]
			for k := range t.k {
				next, inputs, unit := &t.next[hidden>>k&1][bitOf(a.At(i))], x.Unit(round, lane, k), w[k*t.n:][:t.n]
				for j, weight := range unit {
					unit[j] = next[bitAt(inputs, j)][int(weight)+t.l]
				}
			}
		}
		m.SetWeights(lane, w)
	}
}

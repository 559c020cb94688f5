package lab

const (
	// variantLane is the machine on which most variants are tried.
	variantLane = "tpm:n=100,l=5,batch=1"
	// feedbackLane needs antihebb, and an N well above R.
	feedbackLane = "tpm:n=300,batch=1,rule=antihebb"
	// variantAttacks are the attacks that the variants' authors knew, and ours.
	variantAttacks = "geometric,majority,genetic,lane-by-lane,probabilistic"
	// variantRounds lets slow variants finish.
	variantRounds = 1_000_000
)

// variantFigures try the defences that the VVTPM paper cites.
var variantFigures = []figure{
	{name: "variant-queries", report: timedAttackReport, draw: over("queries", successChart), parts: []part{
		attacks(100, "geometric,majority", "", "tpm:n=100,l=8,batch=1").under("queries=0.31,0.33,0.35,0.4").upTo(variantRounds),
		attacks(30, "lane-by-lane,probabilistic", "", "tpm:n=100,l=8,batch=1").under("queries=0.31,0.33,0.35,0.4").upTo(variantRounds),
	}},
	{name: "variant-queries-law", report: timedAttackReport, parts: []part{
		attacks(100, "majority", "", "tpm:n=100,l=8,10,12,batch=1"),
		attacks(30, "probabilistic", "", "tpm:n=100,l=8,10,batch=1"),
	}},
	{name: "variant-feedback-law", report: timedAttackReport, draw: over("l", successChart), law: exponential, parts: []part{
		attacks(500, "geometric", "", feedbackLane+",l=1..4").under("feedback=0,10,20").upTo(variantRounds),
	}},
	{name: "variant-feedback", report: timedAttackReport, draw: over("feedback", successChart), parts: []part{
		attacks(50, variantAttacks, "", feedbackLane+",l=3").under("feedback=0,10,20,30").upTo(variantRounds),
	}},
	{name: "variant-agreed-noise", report: timedAttackReport, draw: over("agreed-noise", successChart, logX), parts: []part{
		attacks(50, variantAttacks, "", variantLane).under("agreed-noise=0.0001,0.001,0.003,0.01,0.1"),
	}},
	{name: "variant-groups-law", report: syncReport, draw: groupsChart, parts: []part{
		syncs(200, "tpm:n=100,l=3,batch=1").under("parties=2,3,4,6,8,12", "tree=2..64:x2").upTo(variantRounds),
	}},
	{name: "variant-others", report: timedAttackReport, parts: []part{
		attacks(50, variantAttacks, "", variantLane).
			under(plainVariant, "parties=3,4", "tree=4,8", "channel-noise=0.001,0.003", "start=0.95").upTo(variantRounds),
	}},
}

// timedAttackReport adds the partners' rounds, which a defence pays with.
func timedAttackReport(t *tally) record {
	r, rounds := attackReport(t), t.rounds.mean()
	r.fields = append(r.fields, field{"rounds_mean", when(!rounds.open, rounds.value)}, field{"rounds_stderr", rounds.stderr()})
	r.cells = append(r.cells, field{"rounds", rounds.meanCell()})
	return r
}

// groupsChart puts both kinds of group over the number of parties.
func groupsChart(tallies []*tally) chart {
	c := roundsChart(tallies, "parties")
	c.x, c.logX, c.logY = "parties", true, true
	c.series = []series{{name: "all at once", marked: true}, {name: "in a binary tree", marked: true}}
	for _, t := range tallies {
		s := &c.series[0]
		if t.options.Variant.Tree {
			s = &c.series[1]
		}
		s.add(float64(t.options.Variant.Parties), t.rounds.mean())
	}
	return c
}

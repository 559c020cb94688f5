package main

import (
	"fmt"
	"math"

	"github.com/neuralkx/neuralkx/kx/attack"
)

func syncs(runs int, agreements ...string) part { return part{runs, sweep{agreements: agreements}} }

func attacks(runs int, names, m string, agreements ...string) part {
	return part{runs, sweep{agreements: agreements, attacks: names, m: m}}
}

// alternatives need no more messages than the default VVTPM, and fewer inputs.
var alternatives = []string{"vvtpm:l=7,lanes=5,batch=256", "vvtpm:n=256,l=7,batch=256", "vvtpm:l=5,lanes=8,batch=128"}

// figures are those of docs/papers.md and SECURITY.md.
var figures = []figure{
	{name: "ppm-overlap", traced: &traced{
		part: syncs(6, "ppm:g=128,n=3,4"), rounds: 14, draw: runsChart("A and B", partnersOverlap),
	}},
	{name: "ppm-simple", traced: &traced{
		part: attacks(3, "simple", "", "ppm:g=128,n=3,4"), rounds: 40, draw: runsChart("A and E", eveOverlap),
	}},
	{name: "ppm-geometric", traced: &traced{
		part: attacks(3, "geometric", "", "ppm:g=128,n=3,4"), rounds: 40, draw: runsChart("A and E", eveOverlap),
	}},
	{name: "ppm-probabilistic", traced: &traced{
		part: attacks(6, "probabilistic", "", "ppm:g=128,n=3,4"), rounds: 14, draw: runsChart("A and E", eveOverlap),
	}},
	{name: "ppm-theory", traced: &traced{
		part: attacks(3000, "simple", "", "ppm:g=128,n=3,4"), scaled: true, draw: theoryChart,
	}},
	{name: "ppm-rounds", report: ppmRoundsReport, parts: []part{syncs(10_000, "ppm:g=128,n=2,3,4,8,16", "ppm")}},
	{name: "ppm-attacks", report: attackReport, parts: []part{
		attacks(1000, "simple,geometric,majority", "", "ppm:g=128,n=2,3,4"),
		attacks(500, "probabilistic", "", "ppm:g=128,n=2,3,4,5,8,12", "ppm:g=256,n=2,8,12"),
	}},
	{name: "ppm-majority", traced: &traced{
		part: attacks(500, "geometric,majority", "", "ppm:g=128,n=4"), rounds: 10, scaled: true, table: overlapTable,
	}},

	{name: "vvtpm-distance", traced: &traced{
		part: syncs(1, "vvtpm:n=1000,l=10,batch=1,lanes=1,2,5"), draw: firstRunsChart(true),
	}},
	{name: "vvtpm-rounds", report: syncReport, draw: over("lanes", roundsChart), parts: []part{
		syncs(200, "vvtpm:n=1000,batch=1,l=5,10,15,lanes=1,2,3,5"),
	}},
	{name: "vvtpm-depth", report: syncReport, draw: over("l", roundsChart), parts: []part{
		syncs(200, "tpm:n=1000,batch=1,rule=walk,hebb,l=3,5,10,20", "tpm:n=1000,batch=1,rule=antihebb,l=3,5,10"),
	}},
	{name: "vvtpm-majority", report: attackReport, draw: powerChart, parts: []part{
		attacks(300, "majority", "", "vvtpm:batch=1,l=5,10,lanes=1,2,3,5"),
	}},
	{name: "vvtpm-rules", report: attackReport, draw: over("lanes", successChart), parts: []part{
		attacks(150, "majority", "", "vvtpm:n=1000,l=5,batch=1,rule=walk,hebb,antihebb,lanes=1,2,3"),
	}},
	{name: "vvtpm-work", report: workReport, draw: workChart, parts: []part{
		attacks(200, "lane-by-lane", "1..1024:x4", "vvtpm:l=4,batch=1,lanes=1,2,4"),
	}},
	{name: "tpm-attacks", report: attackReport, parts: []part{
		attacks(2000, "simple,geometric", "", "tpm:n=1000,l=3,5,batch=1"),
		attacks(200, "majority-always", "", "tpm:n=1000,l=5,batch=1"),
		attacks(400, "lane-by-lane", "200", "tpm:l=5,batch=128"),
		attacks(50, "lane-by-lane", "2000", "tpm:l=5,batch=128"),
		attacks(300, "lane-by-lane", "200", "tpm"),
	}},
	{name: "batching", report: attackReport, draw: over("batch", successChart), parts: []part{
		attacks(2000, "simple,geometric", "", "tpm:l=5,batch=1,16,128,512"),
		attacks(200, "majority,genetic,lane-by-lane,probabilistic", "", "tpm:l=5,batch=1,16,128,512"),
	}},
	{name: "batching-deep", report: attackReport, draw: over("batch", successChart), parts: []part{
		attacks(200, "majority", "", "tpm:batch=1,16,128,512"),
		attacks(60, "probabilistic", "", "tpm:batch=1,16,128,512"),
	}},
	{name: "vvtpm-trace", traced: &traced{
		part: attacks(1, "geometric,majority,probabilistic", "", "vvtpm"), draw: firstRunsChart(false),
	}},
	{name: "vvtpm-messages", report: syncReport, parts: []part{
		syncs(1000, append([]string{"vvtpm"}, alternatives...)...),
	}},
	{name: "vvtpm-choices", report: attackReport, parts: []part{
		attacks(50, "majority,genetic", "", "vvtpm"),
		attacks(20, "lane-by-lane", "1000", append([]string{"vvtpm"}, alternatives...)...),
		attacks(60, "probabilistic", "", alternatives...),
	}},
	{name: "defaults", report: attackReport, parts: []part{
		attacks(1000, "probabilistic", "", "ppm"),
		attacks(300, "probabilistic", "", "vvtpm"),
	}},
}

func over(x string, draw func([]*tally, string) chart) func([]*tally) chart {
	return func(tallies []*tally) chart { return draw(tallies, x) }
}

// runsChart draws all runs of a point in one colour.
func runsChart(between string, y func(attack.Point) float64) func([][]trace) chart {
	return func(traces [][]trace) chart {
		c := chart{title: traces[0][0].label("kind", "g", "attack"), x: "outer rounds", y: "overlap of " + between, unit: true}
		for _, runs := range traces {
			for _, t := range runs {
				c.series = append(c.series, t.series(t.label("n"), y))
			}
		}
		return c
	}
}

func firstRunsChart(distance bool) func([][]trace) chart {
	return func(traces [][]trace) chart {
		var first []trace
		for _, runs := range traces {
			first = append(first, runs[0])
		}
		return traceChart(first, distance)
	}
}

// theoryChart sets the measured overlap after an outer round, by the overlap
// before it, beside the theory's.
func theoryChart(traces [][]trace) chart {
	const leastSamples = 20
	c := chart{title: "ppm g=128: measured (marks) and theory (lines)", x: "overlap", y: "overlap after one outer round", unit: true}
	for _, runs := range traces {
		g, n := runs[0].parameters["g"].(int), runs[0].parameters["n"].(int)
		for _, pair := range []struct {
			name    string
			overlap func(attack.Point) float64
			theory  func(g, bigR, n int) float64
		}{{"partners", partnersOverlap, attack.NextOverlap}, {"simple attack", eveOverlap, attack.SameUnitChance}} {
			after := make([]histogram, g+1)
			for r := range after {
				after[r] = histogram{}
			}
			equalBits := func(m attack.Point) int { return int(math.Round(pair.overlap(m) * float64(g))) }
			for _, t := range runs {
				for i, m := range t.moments[1:] {
					after[equalBits(t.moments[i])][equalBits(m)]++
				}
			}
			theory := series{name: fmt.Sprintf("%s, n=%d", pair.name, n)}
			measured := series{name: theory.name, marked: true, unjoined: true}
			for r, h := range after {
				rho := float64(r) / float64(g)
				theory.add(rho, exactly(pair.theory(g, r, n)))
				if mean, _ := h.mean(); r%4 == 0 && h.atMost(g) >= leastSamples {
					measured.add(rho, exactly(mean/float64(g)))
				}
			}
			c.series = append(c.series, theory, measured)
		}
	}
	return c
}

// ppmRoundsReport adds the share of runs that keep the paper's promise.
func ppmRoundsReport(t *tally) record {
	r, within := syncReport(t), t.rounds.atMost(12)
	r.fields = append(r.fields, field{"within_12", within})
	r.cells = append(r.cells[:4], field{"within 12", percent(float64(within) / float64(t.runs))})
	return r
}

// overlapTable has the eavesdropper's mean overlap after some outer rounds.
func overlapTable(traces [][]trace) (table []record) {
	for _, runs := range traces {
		g := float64(runs[0].parameters["g"].(int))
		r := record{
			fields: []field{{"runs", len(runs)}},
			cells:  []field{{"agreement", runs[0].agreement}, {"attack", runs[0].attackLabel()}, {"runs", len(runs)}},
		}
		for _, round := range []int{1, 2, 3, 5, 10} {
			equalBits := histogram{}
			for _, t := range runs {
				equalBits[int(math.Round(t.moments[round].Eve.Overlap*g))]++
			}
			mean, stderr := equalBits.mean()
			name := fmt.Sprintf("overlap_%d", round)
			r.fields = append(r.fields, field{name, mean / g}, field{name + "_stderr", stderr / g})
			r.cells = append(r.cells, field{fmt.Sprintf("round %d", round), fmt.Sprintf("%.3f ± %.3f", mean/g, stderr/g)})
		}
		table = append(table, r)
	}
	return table
}

// powerChart sets beside each series the powers of its first value.
func powerChart(tallies []*tally) chart {
	c := successChart(tallies, "lanes")
	var all []series
	for _, s := range c.series {
		power := series{name: s.name + ", as a power of one lane", dashed: true, follows: true}
		for _, at := range s.samples {
			power.add(at.x, exactly(math.Pow(s.samples[0].value, at.x)))
		}
		all = append(all, s, power)
	}
	c.series = all
	return c
}

// workReport adds how M attackers fare who must each find all lanes at once.
func workReport(t *tally) record {
	r := attackReport(t)
	r.cells = append(r.cells, field{"any of M whole machines", t.whole})
	return r
}

func workChart(tallies []*tally) chart {
	c := successChart(tallies, "m")
	whole := sweepChart(tallies, "m", "", func(t *tally) estimate { return proportion(t.whole, t.synced) })
	var all []series
	for i, s := range whole.series {
		s.name, s.dashed, s.follows = s.name+", any whole machine", true, true
		c.series[i].name += ", picked by lane"
		all = append(all, c.series[i], s)
	}
	c.series = all
	return c
}

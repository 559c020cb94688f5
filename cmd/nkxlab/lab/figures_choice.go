package lab

// choiceFigures measure the agreements that connections use.
var choiceFigures = []figure{
	{name: "defaults", report: attackReport, parts: []part{
		attacks(1000, "probabilistic", "", "ppm"),
		attacks(200, "probabilistic", "", "vvtpm"),
	}},
	{name: "vvtpm-messages", report: syncReport, parts: []part{syncs(2000, "vvtpm", "vvtpm-wide")}},
	{name: "vvtpm-tuning", report: attackReport, parts: []part{
		attacks(6, "probabilistic", "", "vvtpm-wide").tuned("caution=0.8,0.85,0.9,0.95,1,1.05"),
		attacks(6, "probabilistic", "", "vvtpm-wide").tuned("damping=0.6,1"),
		attacks(6, "probabilistic", "", "vvtpm-wide").tuned("blur=0"),
		attacks(6, "majority", "300", "vvtpm-wide").tuned("vote-every=1,2,4,16"),
		attacks(6, "genetic", "300", "vvtpm-wide").tuned("u=8,10,12,15"),
		attacks(6, "lane-by-lane", "300,3000", "vvtpm-wide"),
	}},
	{name: "vvtpm-choices", report: attackReport, parts: []part{
		attacks(200, allAttacks, "300", "vvtpm-wide").tuned("caution=0.85").stoppingEarly(),
	}},
}

package lab

// wideTuning is the strongest that we found against vvtpm-wide.
const wideTuning = "blur=0,caution=0.7"

// choiceFigures measure the agreements that connections use.
var choiceFigures = []figure{
	{name: "defaults", report: attackReport, parts: []part{
		attacks(1000, "probabilistic", "", "ppm"),
		attacks(200, "probabilistic", "", "vvtpm"),
	}},
	{name: "vvtpm-messages", report: syncReport, parts: []part{syncs(2000, "vvtpm", "vvtpm-wide")}},
	{name: "vvtpm-tuning", report: attackReport, parts: []part{
		attacks(6, "probabilistic", "", "vvtpm-wide").tuned("blur=0,1,caution=0.5,0.6,0.7,0.8,0.9,1"),
		attacks(6, "probabilistic", "", "vvtpm-wide").tuned(wideTuning + ",damping=0.6,1"),
		attacks(6, "probabilistic", "", "vvtpm-wide").tuned(wideTuning + ",passes=3,12"),
		attacks(6, "majority", "300", "vvtpm-wide").tuned("vote-every=1,2,4,16"),
		attacks(6, "genetic", "300", "vvtpm-wide").tuned("u=6,8,10,12"),
		attacks(6, "lane-by-lane", "300,3000", "vvtpm-wide"),
	}},
	{name: "vvtpm-choices", report: attackReport, parts: []part{
		attacks(400, allAttacks, "300", "vvtpm-wide").tuned(wideTuning + ",u=8").stoppingEarly(),
	}},
}

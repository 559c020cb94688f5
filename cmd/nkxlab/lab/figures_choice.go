package lab

// choiceFigures measure the agreements that connections use.
var choiceFigures = []figure{
	{name: "defaults", report: attackReport, parts: []part{
		attacks(1000, "probabilistic", "", "ppm"),
		attacks(200, "probabilistic", "", "vvtpm"),
	}},
}

package refpeer

import "fmt"

// Parse returns the agreement with the given canonical name.
func Parse(name string) (Agreement, error) {
	a := KEM()
	var g, n int
	if _, err := fmt.Sscanf(name, ppmName, &g, &n); err == nil {
		a = PPM(g, n)
	}
	if a.Name != name {
		return Agreement{}, fmt.Errorf("refpeer: unknown agreement %q", name)
	}
	return a, nil
}

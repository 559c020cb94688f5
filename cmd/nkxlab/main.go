// Command nkxlab simulates the neural key agreements and the attacks on them,
// all inside one process. docs/nkxlab.md is its manual.
package main

import "github.com/neuralkx/neuralkx/cmd/nkxlab/lab"

func main() { lab.Main(lab.Catalog{}) }

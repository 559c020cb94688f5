package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// idleTime is how long the connections are idle before memory is read.
const idleTime = 3 * time.Second

// idle opens n connections, each of which carries a byte both ways, and prints
// the growth of each process's resident memory for one of them.
func idle(addr string, n int, pids []string) error {
	before, err := resident(pids)
	if err != nil {
		return err
	}
	for range n {
		c, err := hold(addr)
		if err != nil {
			return err
		}
		defer c.Close()
	}
	time.Sleep(idleTime)
	after, err := resident(pids)
	if err != nil {
		return err
	}
	for i := range pids {
		fmt.Printf("%.1f ", float64(after[i]-before[i])/1000/float64(n))
	}
	fmt.Println()
	return nil
}

// resident returns the bytes of each process, on Linux.
func resident(pids []string) (sizes []int64, err error) {
	for _, pid := range pids {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil {
			return nil, err
		}
		var kiB int64
		_, line, _ := strings.Cut(string(status), "VmRSS:")
		if _, err := fmt.Sscan(line, &kiB); err != nil {
			return nil, fmt.Errorf("the memory of process %s: %w", pid, err)
		}
		sizes = append(sizes, kiB<<10)
	}
	return sizes, nil
}

// The peer: Go's own pprof package, doing the work that the benchmarks time profsync on.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"peer/profile"
)

func main() {
	target, files := os.Args[2], os.Args[3:]
	switch os.Args[1] {
	case "normalize":
		for _, file := range files {
			check(os.WriteFile(filepath.Join(target, filepath.Base(file)), rewrite(read(file)), 0o644))
		}
	case "discard": // the work alone, with nothing stored
		for _, file := range files {
			rewrite(read(file))
		}
	case "merge":
		merge(target, files)
	case "time":
		repeats, err := strconv.Atoi(target)
		check(err)
		timeEach(repeats, files)
	default:
		log.Fatalf("no such work: %s", os.Args[1])
	}
}

func rewrite(data []byte) []byte {
	return encode(parse(data).Compact())
}

func merge(target string, files []string) {
	var profiles []*profile.Profile
	for _, file := range files {
		profiles = append(profiles, parse(read(file)))
	}
	merged, err := profile.Merge(profiles)
	check(err)
	check(os.WriteFile(target, encode(merged), 0o644))
}

// Prints the CPU seconds that each file takes, with its share of the garbage collection.
func timeEach(repeats int, files []string) {
	var means []float64
	for _, file := range files {
		data := read(file)
		rewrite(data)
		began := cpuSeconds()
		for i := 0; i < repeats; i++ {
			rewrite(data)
		}
		means = append(means, (cpuSeconds()-began)/float64(repeats))
	}
	check(json.NewEncoder(os.Stdout).Encode(means))
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func read(file string) []byte {
	data, err := os.ReadFile(file)
	check(err)
	return data
}

func parse(data []byte) *profile.Profile {
	parsed, err := profile.ParseData(data)
	check(err)
	return parsed
}

func encode(p *profile.Profile) []byte {
	var buffer bytes.Buffer
	check(p.Write(&buffer))
	return buffer.Bytes()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

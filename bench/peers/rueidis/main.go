// Reads keys through rueidis, one GET for each of many goroutines at a time.
//
// Usage: PORT PREFIX KEYS VALUE_SIZE IN_FLIGHT MILLISECONDS [SETTINGS]
//
// Without SETTINGS it tries a grid of them. It prints the best run: reads a second,
// microseconds of CPU a read, and its settings.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/rueidis"
)

const settingsFormat = "threads=%d,connections=%d,flush_delay_us=%d"

type settings struct{ threads, connections, flushDelay int }

type workload struct {
	address, prefix     string
	keys                []string
	valueSize, inFlight int
	duration            time.Duration
}

type pace struct{ readsPerSecond, cpuPerRead float64 }

type trial struct {
	settings
	pace
	score float64
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func cpuMicroseconds() float64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e3
}

func (w workload) read(client rueidis.Client, duration time.Duration) pace {
	var reads atomic.Int64
	var ending atomic.Bool
	var callers sync.WaitGroup
	began, cpu := time.Now(), cpuMicroseconds()
	for caller := range w.inFlight {
		callers.Go(func() {
			count := 0
			for ; !ending.Load(); count++ {
				key := w.keys[(count*w.inFlight+caller)%len(w.keys)]
				get := client.B().Get().Key(key).Build()
				value := must(client.Do(context.Background(), get).ToString())
				if len(value) != w.valueSize || !strings.HasPrefix(value, key[len(w.prefix):]) {
					log.Fatalf("wrong value for %s", key)
				}
			}
			reads.Add(int64(count))
		})
	}
	time.Sleep(duration)
	ending.Store(true)
	callers.Wait()
	count := float64(reads.Load())
	return pace{count / time.Since(began).Seconds(), (cpuMicroseconds() - cpu) / count}
}

func (w workload) measure(s settings) pace {
	runtime.GOMAXPROCS(s.threads)
	client := must(rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       []string{w.address},
		ForceSingleClient: true,
		DisableCache:      true,
		AlwaysPipelining:  true,
		PipelineMultiplex: map[int]int{1: -1, 2: 1}[s.connections],
		MaxFlushDelay:     time.Duration(s.flushDelay) * time.Microsecond,
	}))
	defer client.Close()
	w.read(client, w.duration/10)
	return w.read(client, w.duration)
}

func candidates() (all []settings) {
	if len(os.Args) > 7 {
		var s settings
		must(fmt.Sscanf(os.Args[7], settingsFormat, &s.threads, &s.connections, &s.flushDelay))
		return []settings{s}
	}
	for _, threads := range []int{1, runtime.NumCPU()} {
		for _, connections := range []int{1, 2} {
			for _, flushDelay := range []int{0, 5, 20, 50} {
				all = append(all, settings{threads, connections, flushDelay})
			}
		}
	}
	return all
}

func main() {
	if len(os.Args) < 7 {
		log.Fatal("usage: PORT PREFIX KEYS VALUE_SIZE IN_FLIGHT MILLISECONDS [SETTINGS]")
	}
	debug.SetGCPercent(800)
	number := func(index int) int { return must(strconv.Atoi(os.Args[index])) }
	w := workload{
		address: "127.0.0.1:" + os.Args[1], prefix: os.Args[2],
		valueSize: number(4), inFlight: number(5),
		duration: time.Duration(number(6)) * time.Millisecond,
	}
	for i := range number(3) {
		w.keys = append(w.keys, fmt.Sprintf("%s%08d", w.prefix, i))
	}
	var trials []trial
	for _, s := range candidates() {
		trials = append(trials, trial{settings: s})
	}
	// The better half goes on to the next heat, so that one lucky run does not choose.
	for len(trials) > 1 || trials[0].readsPerSecond == 0 {
		for i := range trials {
			trials[i].pace = w.measure(trials[i].settings)
			trials[i].score += trials[i].readsPerSecond
		}
		slices.SortFunc(trials, func(a, b trial) int { return cmp.Compare(b.score, a.score) })
		trials = trials[:(len(trials)+1)/2]
	}
	best := trials[0]
	fmt.Printf("%.0f %.3f "+settingsFormat+"\n", best.readsPerSecond, best.cpuPerRead,
		best.threads, best.connections, best.flushDelay)
}

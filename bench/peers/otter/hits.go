// otter as a contender in bench/l1.py, which describes the protocol. It only hits.
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
)

func read(cache *otter.Cache[string, []byte], requests []string, first, reads int) {
	for at := first; at < first+reads; at++ {
		key := requests[at&(len(requests)-1)]
		value, found := cache.GetIfPresent(key)
		if !found || value[0] != key[len(key)-2] || value[len(value)-1] != key[len(key)-1] {
			log.Fatalf("otter has no value, or a wrong one, for %s", key)
		}
	}
}

func must[T any](result T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func main() {
	keys := strings.Fields(string(must(os.ReadFile(os.Args[2]))))
	draws := must(os.ReadFile(os.Args[3]))
	valueSize := must(strconv.Atoi(os.Args[5]))
	requests := make([]string, len(draws)/4)
	for at := range requests {
		requests[at] = strings.Clone(keys[binary.NativeEndian.Uint32(draws[at*4:])])
	}

	options := otter.Options[string, []byte]{MaximumSize: 2 * len(keys), InitialCapacity: len(keys)}
	if must(strconv.ParseBool(os.Args[1])) {
		options.ExpiryCalculator = otter.ExpiryWriting[string, []byte](time.Hour)
	}
	cache := otter.Must(&options)
	for _, key := range keys {
		value := bytes.Repeat([]byte{key[len(key)-1]}, valueSize)
		value[0] = key[len(key)-2]
		cache.Set(key, value)
	}
	cache.CleanUp()
	runtime.GC()
	fmt.Println("ready")

	for {
		var threads, first, reads int
		if _, err := fmt.Scan(&threads, &first, &reads, new(string)); err != nil {
			return
		}
		var group sync.WaitGroup
		began := time.Now()
		for thread := range threads {
			group.Go(func() { read(cache, requests, first+thread*len(requests)/threads, reads) })
		}
		group.Wait()
		fmt.Println(time.Since(began).Seconds(), 0)
	}
}

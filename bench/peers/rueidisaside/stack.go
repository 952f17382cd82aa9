// rueidisaside as a contender in bench/suite/stack.py, which describes the protocol.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
)

const valueSize = 256

func must[T any](result T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func replay(keys []string, writeEvery int64) int64 {
	// One connection, so that there is one L1, and so that reads share their writes.
	cache := must(rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidis.ClientOption{
		InitAddress:       []string{"127.0.0.1:" + os.Args[1]},
		CacheSizeEachConn: must(strconv.Atoi(os.Args[2])),
		PipelineMultiplex: -1,
		MaxFlushDelay:     20 * time.Microsecond,
	}}))
	defer cache.Close()
	var next, loads atomic.Int64
	load := func(_ context.Context, key string) (string, error) {
		loads.Add(1)
		time.Sleep(time.Millisecond)
		return key + strings.Repeat(" ", valueSize-len(key)), nil
	}
	var group sync.WaitGroup
	for range 64 {
		group.Go(func() {
			for at := next.Add(1); at <= int64(len(keys)); at = next.Add(1) {
				if writeEvery > 0 && at%writeEvery == 0 {
					must(0, cache.Del(context.Background(), keys[at-1]))
					continue
				}
				value := must(cache.Get(context.Background(), 10*time.Minute, keys[at-1], load))
				if len(value) != valueSize || !strings.HasPrefix(value, keys[at-1]) {
					log.Fatalf("rueidisaside gave a wrong value for %s", keys[at-1])
				}
			}
		})
	}
	group.Wait()
	return loads.Load()
}

func main() {
	keys := strings.Fields(string(must(os.ReadFile(os.Args[3]))))
	for at, number := range keys {
		keys[at] = strings.Repeat("0", 8-len(number)) + number
	}
	for {
		var requests, writeEvery int64
		if _, err := fmt.Scan(&requests, &writeEvery); err != nil {
			return
		}
		fmt.Println(replay(keys[:requests], writeEvery))
	}
}

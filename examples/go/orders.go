// usage: go run . [changed] ID...
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
)

func run(ctx context.Context, ids []string) error {
	options, err := redis.ParseURL(cmp.Or(os.Getenv("TIERCE_URL"), "redis://127.0.0.1:6380"))
	if err != nil {
		return err
	}
	cache := redis.NewClient(options)
	defer cache.Close()

	changed := len(ids) > 0 && ids[0] == "changed"
	if changed {
		ids = ids[1:]
	}
	var keys []string
	for _, id := range ids {
		keys = append(keys, "order:detail:"+id)
	}

	if changed { // after the commit, for inserts too
		count, err := cache.Del(ctx, keys...).Result()
		if err == nil {
			fmt.Println("invalidated", count)
		}
		return err
	}
	// The sidecar queries the database for what it lacks. A failure is never nil.
	orders, err := cache.MGet(ctx, keys...).Result()
	for _, order := range orders {
		if order == nil {
			order = "no such order"
		}
		fmt.Println(order)
	}
	return err
}

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

func orNil(reply any, err error) (any, error) {
	if err == redis.Nil {
		return nil, nil
	}
	return reply, err
}

func pipeline(ctx context.Context, cache *redis.Client, keys []string) (any, error) {
	batch := cache.Pipeline()
	deleted := batch.Del(ctx, keys[0])
	for _, key := range keys {
		batch.Get(ctx, key)
	}
	commands, _ := batch.Exec(ctx) // each command keeps its own error
	replies := []any{deleted.Val()}
	for _, command := range commands[1:] {
		reply, err := orNil(command.(*redis.StringCmd).Result())
		if err != nil {
			return nil, err
		}
		replies = append(replies, reply)
	}
	return replies, deleted.Err()
}

func operate(ctx context.Context, cache *redis.Client, name string, words []string) (any, error) {
	switch name {
	case "get":
		return orNil(cache.Get(ctx, words[0]).Result())
	case "mget":
		return cache.MGet(ctx, words...).Result()
	case "del":
		return cache.Del(ctx, words...).Result()
	case "set":
		return cache.Set(ctx, words[0], words[1], time.Minute).Result()
	case "pipeline":
		return pipeline(ctx, cache, words)
	}
	var command []any
	for _, word := range words {
		command = append(command, word)
	}
	return cache.Do(ctx, command...).Result()
}

func show(reply any) string {
	switch reply := reply.(type) {
	case nil:
		return "nil"
	case []any:
		var fields []string
		for _, field := range reply {
			fields = append(fields, show(field))
		}
		return strings.Join(fields, "\t")
	}
	return fmt.Sprint(reply)
}

func main() {
	options, err := redis.ParseURL(os.Args[1])
	if err != nil {
		panic(err)
	}
	cache := redis.NewClient(options)
	defer cache.Close()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		reply, err := operate(context.Background(), cache, words[0], words[1:])
		if err != nil {
			reply = []any{"error", err}
		}
		fmt.Println(show(reply))
	}
}

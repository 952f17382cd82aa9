# The simulation compiles patched copies of a few of the library's files, so that the library itself
# has no switch for tests. A patch whose text is not found exactly once stops the build.
set(patched ${CMAKE_CURRENT_BINARY_DIR}/patched)
set(patched_files "")
set(sabotages "")

function(patch file old new)
  if(NOT file IN_LIST patched_files)
    file(READ ${PROJECT_SOURCE_DIR}/src/${file} text_of_${file})
    set(patched_files ${patched_files} ${file} PARENT_SCOPE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${file})
  endif()
  string(FIND "${text_of_${file}}" "${old}" first)
  string(FIND "${text_of_${file}}" "${old}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "tests/sim/patches.cmake: src/${file} must have this text once: ${old}")
  endif()
  string(REPLACE "@" "${old}" new "${new}")
  string(REPLACE "${old}" "${new}" text "${text_of_${file}}")
  set(text_of_${file} "${text}" PARENT_SCOPE)
endfunction()

# In the new text, @ is the old one, and SABOTAGED is true in a run with --sabotage NAME. The oracle
# must then give a verdict that begins with VERDICT.
function(sabotage name verdict file old new)
  string(REPLACE SABOTAGED "is_sabotaged(\"${name}\")" new "${new}")
  patch(${file} "${old}" "${new}")
  list(APPEND sabotages "{\"${name}\", \"${verdict}\"}")
  list(REMOVE_DUPLICATES sabotages)
  foreach(variable sabotages patched_files text_of_${file})
    set(${variable} "${${variable}}" PARENT_SCOPE)
  endforeach()
endfunction()

# ---- Sizes that a short run can reach ----

patch(redis/ring.h "VIRTUAL_NODES = 1 << 18" "VIRTUAL_NODES = 1 << 10")
patch(redis/tags.h "TAG_SLOTS = 16384" "TAG_SLOTS = 2")
patch(redis/poll.c "(out, LOG_LENGTH)" "(out, planned_log_length(LOG_LENGTH))")
patch(redis/requests.c "LEAST_STAGED_BYTES = 8192" "LEAST_STAGED_BYTES = 300")
patch(core/read/lease.c ">= BUSY_LOADS" ">= planned_busy_loads(BUSY_LOADS)")
patch(core/read/lease.c "LONGEST_LEASE (2 * SECOND)" "LONGEST_LEASE planned_lease(2 * SECOND)")
patch(core/read/answers.c "LEAST_SHARED = 4096" "LEAST_SHARED = 300")
patch(runtime/hit.c "clock_gettime(CLOCK_MONOTONIC_COARSE, &time)" "time = coarse_clock(space)")

# ---- Without a safeguard, an old value is served ----

sabotage(detach P core/read/table.c "if (flight->state == FLIGHT_PARKED)"
         "if (flight->state == FLIGHT_PARKED || SABOTAGED)")
sabotage(outbox_skip P core/read/flight.c "flight->redis_key)).oldest" "@ && !SABOTAGED")
sabotage(stamp P core/read/flight.c "!tierce__record_is_void(route, space, &record)"
         "(@ || SABOTAGED)")
sabotage(gap P core/log/follower.c "trust->gap_generation = ++core->generation" "if (!SABOTAGED) @")
sabotage(last_seen_entry P redis/poll.c "request->place->last_seen_entry)" "SABOTAGED ? 0 : @")
sabotage(era P core/log/route.c "has_era(route, record)" "(@ || SABOTAGED)")
sabotage(doubt P redis/poll.c "write_identity(out, request->server)"
         "write_identity(out, SABOTAGED ? (struct identity){0} : request->server)")
sabotage(delete_first P core/log/dispatch.c "!deployment_is_sharded(&shard->deployment)" "@ || SABOTAGED")
sabotage(delete_first P core/log/dispatch.c "dispatch->failed |= !position;"
         "@ dispatch->overtaken |= dispatch->changing && SABOTAGED;")
sabotage(delete_first P core/log/dispatch.c "return;\n    if (dispatch->failed"
         "@ || (dispatch->overtaken && SABOTAGED)")
sabotage(takeover P core/log/debts.c "if (!each.again &&" "if (!SABOTAGED && !each.again &&")
sabotage(hold_back P core/log/debts.c "return !shard->trust.confirmed_at &&" "return !SABOTAGED && !shard->trust.confirmed_at &&")
sabotage(hit_marks P core/hit.h "(generation < gate.floor)" "(generation < gate.floor && !SABOTAGED)")
sabotage(lapse P core/log/confirmation.c "has_lapsed && !trust->set_aside" "@ && !SABOTAGED")
sabotage(sync P10 core/log/sync.c "log->members[i]->syncs_served < sync->number" "(@ && !SABOTAGED)")
sabotage(handed_over_marks P core/read/waiters.c "(!is_void ||" "@ SABOTAGED ||")
sabotage(set_aside P core/read/freshness.c "verdict->route.trust->set_aside" "@ && !SABOTAGED")
sabotage(stale_window P core/hit.h "return gate.now_ms < -entry_recheck_at(entry)"
         "return (SABOTAGED ? 0 : gate.now_ms) < -entry_recheck_at(entry)")

# ---- The same for a followed space ----

sabotage(watermark_l1 P11 core/read/freshness.c "is_uncovered(space, verdict.route.index)" "@ && !SABOTAGED")
sabotage(watermark_l2 P11 core/read/flight.c "is_uncovered(space, route->index)" "@ && !SABOTAGED")
sabotage(watermark_hits P11 core/log/confirmation.c "if (newly_lapsed)" "if (newly_lapsed && !SABOTAGED)")
sabotage(watermark_outbox P11 core/log/feed.c "report->last_write = " "@SABOTAGED ? 0 : ")
sabotage(watermark_sync P11 core/log/sync.c "log->covered_since >= sync->began_at" "(@ || SABOTAGED)")

# ---- Without a safeguard, changes are not atomic ----

sabotage(swap_conflict change core/write/swaps.c "SWAP && reply->type == REDIS_REPLY_INTEGER"
         "SWAP && (SABOTAGED || reply->type == REDIS_REPLY_INTEGER)")
sabotage(swap_sync change core/write/swaps.c "!tierce__route_is_synced(route, contest->sync)" "(@ && !SABOTAGED)")
sabotage(swap_sync change core/log/swaps.c "shard_needs_poll(route->shard);" "if (!SABOTAGED) @")
sabotage(swap_marks change core/log/swaps.c "!tierce__record_is_void(route, space, record)" "(@ || SABOTAGED)")
sabotage(swap_twice change core/write/swaps.c "!reply && contest->question < SWAP) {"
         "!reply && (contest->question < SWAP || SABOTAGED)) { put_back(&contest->sent, &contest->ready);")
sabotage(swap_deadline change core/write/swaps.c "(deadline + route->server->least_offset)"
         "(deadline + route->server->least_offset + (SABOTAGED ? 60 * SECOND : 0))")
sabotage(swap_order change core/write/swaps.c "(!unsent ||" "@ SABOTAGED ||")
sabotage(swap_copies change core/log/dispatch.c "!dispatch->intent.swapped_on" "(@ || SABOTAGED)")
sabotage(swap_reset change core/log/outbox.c "note_swap(item, swap->lineage);"
         "@ item->next.first |= swap->may_land_until && SABOTAGED;")

# ---- With these, no value is old, but the cache does its job badly ----

sabotage(fill_redis waste core/read/results.c "bool kept =" "@ !SABOTAGED &&")
sabotage(fill_l1 waste core/read/results.c "if (life_ms)" "if (life_ms && !SABOTAGED)")
sabotage(fill_l1 waste core/read/results.c "if (!flight->detached && (alive" "if (!SABOTAGED && !flight->detached && (alive")
sabotage(void_neighbour waste core/write/write.c "if (space && id_in_name"
         "if (space && SABOTAGED) tierce__forget_key(space, bytes_of(\"2\"), false); @")
sabotage(lose_set nil core/log/dispatch.c "request.lifetime_ms = " "@SABOTAGED ? 1 : ")
sabotage(fail_calm_read P9 core/read/read.c "bool full = "
         "@(SABOTAGED && random_next(&space->core->random) % 50 == 0) || ")
sabotage(hand_over P9 core/read/flight.c "holder_hands_over(token)" "@ && !SABOTAGED")
sabotage(two_loads P9 core/read/flight.c ">= MOST_LOADS_OF_A_KEY" "@ && !SABOTAGED")
sabotage(one_breaker P9 core/origin/health.c "= unreachable ?" "= unreachable || SABOTAGED ?")
sabotage(shares P9 core/origin/shares.c "guard->open_accounts < 2" "@ || SABOTAGED")
sabotage(breaker breaker core/origin/private.h "return most &&" "@ !SABOTAGED &&")
sabotage(load_rate max_load_rate core/origin/origin.c "options->max_load_rate" "SABOTAGED ? 0 : @")
sabotage(outage_reloads outage_reloads core/origin/origin.c "options->outage_reloads" "SABOTAGED ? 0 : @")
sabotage(version version core/write/check.c ".version = options.version" ".version = SABOTAGED ? 0 : options.version")
sabotage(uncounted_memory P8 core/life.c "(core->held_bytes / CHARGE_STEP" "((SABOTAGED ? core->held_bytes / 2 : core->held_bytes) / CHARGE_STEP")

# ---- The copies ----

function(write_if_changed path text)
  file(WRITE ${path}.new "${text}")
  file(COPY_FILE ${path}.new ${path} ONLY_IF_DIFFERENT)
  file(REMOVE ${path}.new)
endfunction()

file(GLOB_RECURSE leftovers RELATIVE ${patched} ${patched}/*)
list(REMOVE_ITEM leftovers ${patched_files})
foreach(file IN LISTS leftovers)
  file(REMOVE ${patched}/${file})
endforeach()
foreach(file IN LISTS patched_files)
  write_if_changed(${patched}/${file}
    "#include \"patches.h\"\n#line 1 \"${PROJECT_SOURCE_DIR}/src/${file}\"\n${text_of_${file}}")
endforeach()
list(JOIN sabotages ",\n" table)
write_if_changed(${CMAKE_CURRENT_BINARY_DIR}/sabotages.inc "${table},\n")

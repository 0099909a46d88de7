- reason: The release's logs have grader 2, and `health` says so now that there is a newer one.
  tables: [health]
  what: [row added]
  where: {metric: older_grader}
- reason: >-
    An imported item that has lost all its replies is no longer among its task's items. No score moves, but the items are
    resampled with other draws, and a size that is advised from an interval can change with it.
  tables: ["*"]
  what: [item_set, low, high, possible_low, possible_high, enough_*, sure_n]
  cases: [imported_pools/size, commands/size]
- reason: The same, for the imported task of two items in these logs.
  tables: ["*"]
  what: [item_set]
  where: {task: imported}
  cases: [fixture_1/size, fixture_2/size]

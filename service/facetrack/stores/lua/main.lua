if request.grows and full and not request.last_chance then return probe end
-- A frozen Redis runs what it was sent when it thaws, long after the sender has given up.
local late = request.deadline ~= cjson.null and now > request.deadline
return { clock, run_id, born, late and 1 or 0, not late and operations[request.operation]() }

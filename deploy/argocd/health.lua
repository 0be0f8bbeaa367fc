-- Argo CD's health of a CodeIndex. Argo CD gives it as `obj`, and has Lua's string library turned off.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "waiting for the operator to see this spec" }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready, synced = conditions.Ready or {}, conditions.Synced or {}
-- These pass by themselves. Every other reason needs somebody to look.
local waiting = { ServerStarting = true, Indexing = true }

if ready.status == "True" and obj.spec.suspend or ready.reason == "Suspended" then
  return { status = "Suspended", message = ready.message }
elseif ready.status == "True" and synced.status == "False" then
  -- The last good index is served, and a Git host's bad hour must not fail a rollout.
  return { status = "Healthy", message = ready.message .. "; syncing fails: " .. synced.message }
elseif ready.status == "True" then
  return { status = "Healthy", message = ready.message }
elseif ready.reason == nil or waiting[ready.reason] then
  return { status = "Progressing", message = ready.message }
end
-- A pod often waits some minutes for a node or a volume, and Degraded would fail the sync at once.
return { status = ready.reason == "PodStuck" and "Progressing" or "Degraded", message = ready.message }

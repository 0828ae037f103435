-- Of a delivery that has waited for a radio: its class, and a keyed hash of its sender.
ALTER TABLE deliveries ADD COLUMN share bigint;
-- What the lane's radio has transmitted in the last hour. It outlives the lease, and only the holder changes it.
ALTER TABLE leases ADD COLUMN airtime text;

-- The same columns as in ../postgres, where they are explained.
ALTER TABLE deliveries ADD COLUMN share INTEGER;
ALTER TABLE leases ADD COLUMN airtime TEXT;

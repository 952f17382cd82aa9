-- What PostgreSQL needs, after schema.sql, so that its changes invalidate the shop's keys.
-- `tierce check` prints such statements for any config.

-- The old values of the columns that keys are made of.
ALTER TABLE products REPLICA IDENTITY FULL;
ALTER TABLE orders REPLICA IDENTITY FULL;

-- For looking up the pages of a brand.
CREATE INDEX ON products (brand_id);

CREATE PUBLICATION tierce FOR TABLE brands, products, stock, orders, items;

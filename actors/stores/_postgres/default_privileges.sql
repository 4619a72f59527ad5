-- Revokes what the schema's default privileges granted on our tables, since on some hosts they go
-- to an anonymous role. After a migration a worker may rely on them, so a role then keeps them if
-- some login other than the owner inherits it.
FOR stranger IN
    SELECT DISTINCT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')
    FROM pg_class, pg_default_acl, aclexplode(defaclacl)
    WHERE pg_class.oid = 'actors_conversations'::regclass AND defaclobjtype = 'r'
    AND (defaclrole = relowner OR pg_get_userbyid(defaclrole) = current_user)
    AND defaclnamespace IN (0, relnamespace) AND grantee <> relowner
    AND NOT (old_format > 0 AND grantee <> 0 AND EXISTS (
        SELECT FROM pg_roles WHERE rolcanlogin AND NOT rolsuper AND oid <> relowner
        AND pg_has_role(oid, grantee, 'USAGE') AND has_table_privilege(oid, pg_class.oid, 'SELECT')
    ))
LOOP
    EXECUTE format('REVOKE ALL ON {tables}, actors_recency FROM %s', stranger);
END LOOP;

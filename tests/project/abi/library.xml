<abi-corpus version='2.1' soname='libcovey.so.1'>
<elf-function-symbols>
<elf-symbol name='covey_allgather' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_allgatherv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_allreduce' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_alltoall' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_alltoallv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_atomic_add' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_barrier' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_broadcast' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_abort' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_agree' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_counters' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_destroy' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_flush' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_from_address' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_from_env' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_from_id' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_from_store' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_grow' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_records' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_revoke' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_shrink' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_split' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_status' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_status_word' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_supports' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_comm_usage' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_dump' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_gather' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_gatherv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_get' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_get_boxes' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_group_begin' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_group_end' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_id_make' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_is_newcomer' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_last_error' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_mem_alloc' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_mem_free' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_mem_trim' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_put' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_put_signal' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_rank' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_rank_health' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_recv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_recv_any' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_reduce' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_reduce_scatter' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_reduce_scatterv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_request_free' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_request_notify' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_scatter' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_scatterv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_send' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_set_default' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_set_interrupt' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_set_log' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_signal' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_size' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_start' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_status_name' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_take_signal' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_test' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_version' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_wait' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_wait_signal' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_alloc' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_alltoallv' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_barrier' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_device' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_flush' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_free' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_pointer' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_register' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
<elf-symbol name='covey_window_size' version='COVEY_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
</elf-function-symbols>
<abi-instr address-size='64' path='src/base/error.c' language='LANG_C11'>
<type-decl name='char' size-in-bits='8' id='a84c031d'/>
<enum-decl name='covey_status' id='c9f6f7ad'>
<underlying-type type-id='9cac1fee'/>
<enumerator name='COVEY_OK' value='0'/>
<enumerator name='COVEY_PENDING' value='1'/>
<enumerator name='COVEY_ERR_ARGUMENT' value='2'/>
<enumerator name='COVEY_ERR_MISMATCH' value='3'/>
<enumerator name='COVEY_ERR_TIMEOUT' value='4'/>
<enumerator name='COVEY_ERR_PEER_LOST' value='5'/>
<enumerator name='COVEY_ERR_REVOKED' value='6'/>
<enumerator name='COVEY_ERR_STALE' value='7'/>
<enumerator name='COVEY_ERR_NO_QUORUM' value='8'/>
<enumerator name='COVEY_ERR_UNSUPPORTED' value='9'/>
<enumerator name='COVEY_ERR_NO_MEMORY' value='10'/>
<enumerator name='COVEY_ERR_SYSTEM' value='11'/>
</enum-decl>
<typedef-decl name='__uint32_t' type-id='f0981eeb' id='62f1140c'/>
<typedef-decl name='covey_status' type-id='c9f6f7ad' id='e0f73dc1'/>
<typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
<type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
<type-decl name='unsigned int' size-in-bits='32' id='f0981eeb'/>
<qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
<pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
<function-decl name='covey_last_error' mangled-name='covey_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_last_error@@COVEY_1.0'>
<return type-id='80f4b756'/>
</function-decl>
<function-decl name='covey_status_name' mangled-name='covey_status_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_status_name@@COVEY_1.0'>
<parameter type-id='e0f73dc1'/>
<return type-id='80f4b756'/>
</function-decl>
<function-decl name='covey_version' mangled-name='covey_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_version@@COVEY_1.0'>
<return type-id='8f92235e'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/base/interrupt.c' language='LANG_C11'>
<type-decl name='int' size-in-bits='32' id='95e97e5e'/>
<pointer-type-def type-id='9efbfb11' size-in-bits='64' id='b9b212f5'/>
<pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
<type-decl name='void' id='48b5725f'/>
<function-decl name='covey_set_interrupt' mangled-name='covey_set_interrupt' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_set_interrupt@@COVEY_1.0'>
<parameter type-id='b9b212f5'/>
<parameter type-id='eaa32e2f'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-type size-in-bits='64' id='9efbfb11'>
<parameter type-id='eaa32e2f'/>
<return type-id='95e97e5e'/>
</function-type>
</abi-instr>
<abi-instr address-size='64' path='src/base/log.c' language='LANG_C11'>
<pointer-type-def type-id='fda39aa9' size-in-bits='64' id='8102f025'/>
<function-decl name='covey_set_log' mangled-name='covey_set_log' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_set_log@@COVEY_1.0'>
<parameter type-id='8102f025'/>
<parameter type-id='eaa32e2f'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-type size-in-bits='64' id='fda39aa9'>
<parameter type-id='eaa32e2f'/>
<parameter type-id='80f4b756'/>
<return type-id='48b5725f'/>
</function-type>
</abi-instr>
<abi-instr address-size='64' path='src/base/params.c' language='LANG_C11'>
<function-decl name='covey_set_default' mangled-name='covey_set_default' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_set_default@@COVEY_1.0'>
<parameter type-id='80f4b756'/>
<parameter type-id='80f4b756'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/accesses.c' language='LANG_C11'>
<enum-decl name='covey_compare' id='cb22100a'>
<underlying-type type-id='9cac1fee'/>
<enumerator name='COVEY_EQ' value='0'/>
<enumerator name='COVEY_NE' value='1'/>
<enumerator name='COVEY_LT' value='2'/>
<enumerator name='COVEY_LE' value='3'/>
<enumerator name='COVEY_GT' value='4'/>
<enumerator name='COVEY_GE' value='5'/>
</enum-decl>
<type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
<class-decl name='covey_opts' size-in-bits='768' is-struct='yes' visibility='default' id='b8fde750'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='request' type-id='af8e3b27' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='stream' type-id='eaa32e2f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='timeout_ms' type-id='9da381c4' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='scale' type-id='eaa32e2f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='seed' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='wire' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='416'>
<var-decl name='persistent' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='448'>
<var-decl name='shape' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='512'>
<var-decl name='flags' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='576'>
<var-decl name='window' type-id='cb07afa4' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='640'>
<var-decl name='origin' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='704'>
<var-decl name='seed_offset' type-id='713a56f5' visibility='default'/>
</data-member>
</class-decl>
<typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
<typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
<typedef-decl name='__uint64_t' type-id='f0981eec' id='8910171f'/>
<typedef-decl name='covey_compare' type-id='cb22100a' id='a0b21106'/>
<typedef-decl name='covey_opts' type-id='b8fde750' id='792423e5'/>
<typedef-decl name='covey_request' type-id='7253d46f' id='e03b54c8'/>
<typedef-decl name='covey_window' type-id='9d7f4a6e' id='8cc4ec27'/>
<typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
<typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
<typedef-decl name='size_t' type-id='f0981eec' id='b59d7dce'/>
<typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
<type-decl name='unsigned long int' size-in-bits='64' id='f0981eec'/>
<qualified-type-def type-id='792423e5' const='yes' id='9b3f5535'/>
<pointer-type-def type-id='9b3f5535' size-in-bits='64' id='83b2ffcd'/>
<qualified-type-def type-id='9c313c2d' const='yes' id='c3b7ba7d'/>
<pointer-type-def type-id='c3b7ba7d' size-in-bits='64' id='713a56f5'/>
<pointer-type-def type-id='e03b54c8' size-in-bits='64' id='31982cb7'/>
<pointer-type-def type-id='31982cb7' size-in-bits='64' id='af8e3b27'/>
<pointer-type-def type-id='8cc4ec27' size-in-bits='64' id='cb07afa4'/>
<pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
<function-decl name='covey_put' mangled-name='covey_put' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_put@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_get' mangled-name='covey_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_get@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_put_signal' mangled-name='covey_put_signal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_put_signal@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_signal' mangled-name='covey_signal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_signal@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_atomic_add' mangled-name='covey_atomic_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_atomic_add@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='9c313c2d'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='5d6479ae'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_wait_signal' mangled-name='covey_wait_signal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_wait_signal@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='a0b21106'/>
<parameter type-id='9c313c2d'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_take_signal' mangled-name='covey_take_signal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_take_signal@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='9c313c2d'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_window_flush' mangled-name='covey_window_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_flush@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_window_barrier' mangled-name='covey_window_barrier' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_barrier@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<class-decl name='covey_request' is-struct='yes' visibility='default' is-declaration-only='yes' id='7253d46f'/>
<class-decl name='covey_window' is-struct='yes' visibility='default' is-declaration-only='yes' id='9d7f4a6e'/>
</abi-instr>
<abi-instr address-size='64' path='src/comm/capability.c' language='LANG_C11'>
<enum-decl name='covey_feature' id='0dbf7aaf'>
<underlying-type type-id='9cac1fee'/>
<enumerator name='COVEY_WINDOWS' value='1'/>
<enumerator name='COVEY_PEER_POINTERS' value='2'/>
<enumerator name='COVEY_WINDOW_COLLECTIVES' value='3'/>
<enumerator name='COVEY_DEVICE_CALLS' value='4'/>
</enum-decl>
<typedef-decl name='covey_comm' type-id='85152de2' id='a4c3acf3'/>
<typedef-decl name='covey_feature' type-id='0dbf7aaf' id='e184940b'/>
<pointer-type-def type-id='a4c3acf3' size-in-bits='64' id='567acc10'/>
<function-decl name='covey_comm_supports' mangled-name='covey_comm_supports' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_supports@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='e184940b'/>
<return type-id='e0f73dc1'/>
</function-decl>
<class-decl name='covey_comm' is-struct='yes' visibility='default' is-declaration-only='yes' id='85152de2'/>
</abi-instr>
<abi-instr address-size='64' path='src/comm/collectives.c' language='LANG_C11'>
<enum-decl name='covey_dtype' id='f50a6ce5'>
<underlying-type type-id='9cac1fee'/>
<enumerator name='COVEY_INT8' value='1'/>
<enumerator name='COVEY_UINT8' value='2'/>
<enumerator name='COVEY_INT16' value='3'/>
<enumerator name='COVEY_UINT16' value='4'/>
<enumerator name='COVEY_INT32' value='5'/>
<enumerator name='COVEY_UINT32' value='6'/>
<enumerator name='COVEY_INT64' value='7'/>
<enumerator name='COVEY_UINT64' value='8'/>
<enumerator name='COVEY_FLOAT16' value='9'/>
<enumerator name='COVEY_BFLOAT16' value='10'/>
<enumerator name='COVEY_FLOAT32' value='11'/>
<enumerator name='COVEY_FLOAT64' value='12'/>
<enumerator name='COVEY_FLOAT8_E4M3' value='13'/>
<enumerator name='COVEY_FLOAT8_E5M2' value='14'/>
<enumerator name='COVEY_BOOL' value='15'/>
</enum-decl>
<enum-decl name='covey_op' id='e57bfc84'>
<underlying-type type-id='9cac1fee'/>
<enumerator name='COVEY_SUM' value='0'/>
<enumerator name='COVEY_PROD' value='1'/>
<enumerator name='COVEY_MIN' value='2'/>
<enumerator name='COVEY_MAX' value='3'/>
<enumerator name='COVEY_AVG' value='4'/>
<enumerator name='COVEY_PREMUL_SUM' value='5'/>
<enumerator name='COVEY_AND' value='6'/>
<enumerator name='COVEY_OR' value='7'/>
<enumerator name='COVEY_XOR' value='8'/>
</enum-decl>
<typedef-decl name='covey_dtype' type-id='f50a6ce5' id='544f90c1'/>
<typedef-decl name='covey_op' type-id='e57bfc84' id='baad6528'/>
<class-decl name='covey_window' is-struct='yes' visibility='default' is-declaration-only='yes' id='9d7f4a6f'/>
<function-decl name='covey_allreduce' mangled-name='covey_allreduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_allreduce@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='baad6528'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_reduce' mangled-name='covey_reduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_reduce@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='baad6528'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_broadcast' mangled-name='covey_broadcast' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_broadcast@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_reduce_scatter' mangled-name='covey_reduce_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_reduce_scatter@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='baad6528'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_allgather' mangled-name='covey_allgather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_allgather@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_gather' mangled-name='covey_gather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_gather@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_scatter' mangled-name='covey_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_scatter@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_alltoall' mangled-name='covey_alltoall' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_alltoall@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_barrier' mangled-name='covey_barrier' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_barrier@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/comm.c' language='LANG_C11'>
<qualified-type-def type-id='a4c3acf3' const='yes' id='32e70e23'/>
<pointer-type-def type-id='32e70e23' size-in-bits='64' id='2abb182b'/>
<qualified-type-def type-id='8f92235e' const='yes' id='b9930aae'/>
<qualified-type-def type-id='b9930aae' volatile='yes' id='77d10988'/>
<pointer-type-def type-id='77d10988' size-in-bits='64' id='40122a06'/>
<pointer-type-def type-id='40122a06' size-in-bits='64' id='08986344'/>
<function-decl name='covey_comm_destroy' mangled-name='covey_comm_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_destroy@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_rank' mangled-name='covey_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_rank@@COVEY_1.0'>
<parameter type-id='2abb182b'/>
<return type-id='95e97e5e'/>
</function-decl>
<function-decl name='covey_size' mangled-name='covey_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_size@@COVEY_1.0'>
<parameter type-id='2abb182b'/>
<return type-id='95e97e5e'/>
</function-decl>
<function-decl name='covey_is_newcomer' mangled-name='covey_is_newcomer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_is_newcomer@@COVEY_1.0'>
<parameter type-id='2abb182b'/>
<return type-id='95e97e5e'/>
</function-decl>
<function-decl name='covey_comm_status' mangled-name='covey_comm_status' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_status@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_status_word' mangled-name='covey_comm_status_word' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_status_word@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='08986344'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/create.c' language='LANG_C11'>
<class-decl name='covey_config' size-in-bits='256' is-struct='yes' visibility='default' id='82eacdac'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='name' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='timeout_ms' type-id='9da381c4' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='device' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='224'>
<var-decl name='reproducible' type-id='3ff5601b' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_id' size-in-bits='1024' is-struct='yes' visibility='default' id='7555690f'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='bytes' type-id='6f10c3ff' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_store' size-in-bits='320' is-struct='yes' visibility='default' id='916e95a3'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='context' type-id='eaa32e2f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='set' type-id='5b7ea581' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='get' type-id='30eed8e6' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='error' type-id='210f3c1d' visibility='default'/>
</data-member>
</class-decl>
<typedef-decl name='covey_config' type-id='82eacdac' id='2b297555'/>
<typedef-decl name='covey_id' type-id='7555690f' id='d2bc957a'/>
<typedef-decl name='covey_store' type-id='916e95a3' id='9f8296d0'/>
<type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
<array-type-def dimensions='1' type-id='002ac4a6' size-in-bits='1024' id='6f10c3ff'>
<subrange length='128' type-id='f0981eec' id='1eb1687a'/>
</array-type-def>
<pointer-type-def type-id='ee0042e1' size-in-bits='64' id='210f3c1d'/>
<qualified-type-def type-id='2b297555' const='yes' id='f79a01c5'/>
<pointer-type-def type-id='f79a01c5' size-in-bits='64' id='b6710b3d'/>
<qualified-type-def type-id='d2bc957a' const='yes' id='da4f53ea'/>
<pointer-type-def type-id='da4f53ea' size-in-bits='64' id='6ae0d740'/>
<qualified-type-def type-id='9f8296d0' const='yes' id='d80a0040'/>
<pointer-type-def type-id='d80a0040' size-in-bits='64' id='81bea6de'/>
<pointer-type-def type-id='567acc10' size-in-bits='64' id='5d4f7f4e'/>
<pointer-type-def type-id='d2bc957a' size-in-bits='64' id='8b438dd7'/>
<pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
<pointer-type-def type-id='8512745c' size-in-bits='64' id='30eed8e6'/>
<pointer-type-def type-id='719e6f45' size-in-bits='64' id='5b7ea581'/>
<function-decl name='covey_comm_from_env' mangled-name='covey_comm_from_env' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_from_env@@COVEY_1.0'>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_from_store' mangled-name='covey_comm_from_store' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_from_store@@COVEY_1.0'>
<parameter type-id='81bea6de'/>
<parameter type-id='80f4b756'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_from_address' mangled-name='covey_comm_from_address' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_from_address@@COVEY_1.0'>
<parameter type-id='80f4b756'/>
<parameter type-id='80f4b756'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_id_make' mangled-name='covey_id_make' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_id_make@@COVEY_1.0'>
<parameter type-id='8b438dd7'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_from_id' mangled-name='covey_comm_from_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_from_id@@COVEY_1.0'>
<parameter type-id='6ae0d740'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-type size-in-bits='64' id='ee0042e1'>
<parameter type-id='eaa32e2f'/>
<return type-id='80f4b756'/>
</function-type>
<function-type size-in-bits='64' id='8512745c'>
<parameter type-id='eaa32e2f'/>
<parameter type-id='80f4b756'/>
<parameter type-id='9da381c4'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='78c01427'/>
<return type-id='e0f73dc1'/>
</function-type>
<function-type size-in-bits='64' id='719e6f45'>
<parameter type-id='eaa32e2f'/>
<parameter type-id='80f4b756'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<return type-id='e0f73dc1'/>
</function-type>
</abi-instr>
<abi-instr address-size='64' path='src/comm/group.c' language='LANG_C11'>
<function-decl name='covey_group_begin' mangled-name='covey_group_begin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_group_begin@@COVEY_1.0'>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_group_end' mangled-name='covey_group_end' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_group_end@@COVEY_1.0'>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/grow.c' language='LANG_C11'>
<function-decl name='covey_comm_grow' mangled-name='covey_comm_grow' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_grow@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='6ae0d740'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/health.c' language='LANG_C11'>
<enum-decl name='covey_health' id='5fd8c5dd'>
<underlying-type type-id='9cac1fee'/>
<enumerator name='COVEY_ALIVE' value='0'/>
<enumerator name='COVEY_DEAD' value='1'/>
<enumerator name='COVEY_SILENT' value='2'/>
<enumerator name='COVEY_ABSENT' value='3'/>
</enum-decl>
<typedef-decl name='covey_health' type-id='5fd8c5dd' id='e6c96cc1'/>
<pointer-type-def type-id='e6c96cc1' size-in-bits='64' id='8fd5415e'/>
<function-decl name='covey_rank_health' mangled-name='covey_rank_health' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_rank_health@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='8fd5415e'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/memory.c' language='LANG_C11'>
<pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
<function-decl name='covey_mem_alloc' mangled-name='covey_mem_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_mem_alloc@@COVEY_1.0'>
<parameter type-id='95e97e5e'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='63e171df'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_mem_free' mangled-name='covey_mem_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_mem_free@@COVEY_1.0'>
<parameter type-id='eaa32e2f'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_mem_trim' mangled-name='covey_mem_trim' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_mem_trim@@COVEY_1.0'>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/messages.c' language='LANG_C11'>
<pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
<function-decl name='covey_send' mangled-name='covey_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_send@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_recv' mangled-name='covey_recv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_recv@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_recv_any' mangled-name='covey_recv_any' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_recv_any@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='7292109c'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/records.c' language='LANG_C11'>
<class-decl name='covey_counter' size-in-bits='448' is-struct='yes' visibility='default' id='f21cc262'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='operation' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='algorithm' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='link' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='calls' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='nanoseconds' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='failures' type-id='9c313c2d' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_record' size-in-bits='768' is-struct='yes' visibility='default' id='1c7fa147'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='operation' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='algorithm' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='link' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='origin' type-id='80f4b756' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='sequence' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='count' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='448'>
<var-decl name='dtype' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='480'>
<var-decl name='op' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='512'>
<var-decl name='peer' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='544'>
<var-decl name='status' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='576'>
<var-decl name='issued_ns' type-id='9da381c4' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='640'>
<var-decl name='started_ns' type-id='9da381c4' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='704'>
<var-decl name='ended_ns' type-id='9da381c4' visibility='default'/>
</data-member>
</class-decl>
<typedef-decl name='covey_counter' type-id='f21cc262' id='468b75b9'/>
<typedef-decl name='covey_record' type-id='1c7fa147' id='0306827e'/>
<qualified-type-def type-id='468b75b9' const='yes' id='efe19269'/>
<pointer-type-def type-id='efe19269' size-in-bits='64' id='e3193f79'/>
<qualified-type-def type-id='0306827e' const='yes' id='e506aeae'/>
<pointer-type-def type-id='e506aeae' size-in-bits='64' id='0d84b9cc'/>
<pointer-type-def type-id='acd9905c' size-in-bits='64' id='3364a94e'/>
<pointer-type-def type-id='2b857c23' size-in-bits='64' id='a23696ef'/>
<function-decl name='covey_comm_counters' mangled-name='covey_comm_counters' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_counters@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='3364a94e'/>
<parameter type-id='eaa32e2f'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_records' mangled-name='covey_comm_records' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_records@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='a23696ef'/>
<parameter type-id='eaa32e2f'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-type size-in-bits='64' id='acd9905c'>
<parameter type-id='eaa32e2f'/>
<parameter type-id='e3193f79'/>
<return type-id='48b5725f'/>
</function-type>
<function-type size-in-bits='64' id='2b857c23'>
<parameter type-id='eaa32e2f'/>
<parameter type-id='0d84b9cc'/>
<return type-id='48b5725f'/>
</function-type>
</abi-instr>
<abi-instr address-size='64' path='src/comm/recover.c' language='LANG_C11'>
<function-decl name='covey_comm_revoke' mangled-name='covey_comm_revoke' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_revoke@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_abort' mangled-name='covey_comm_abort' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_abort@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_agree' mangled-name='covey_comm_agree' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_agree@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='9c313c2d'/>
<parameter type-id='5d6479ae'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/requests.c' language='LANG_C11'>
<pointer-type-def type-id='4e5f81b8' size-in-bits='64' id='9d1579b2'/>
<function-decl name='covey_test' mangled-name='covey_test' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_test@@COVEY_1.0'>
<parameter type-id='31982cb7'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_wait' mangled-name='covey_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_wait@@COVEY_1.0'>
<parameter type-id='31982cb7'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_start' mangled-name='covey_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_start@@COVEY_1.0'>
<parameter type-id='31982cb7'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_request_free' mangled-name='covey_request_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_request_free@@COVEY_1.0'>
<parameter type-id='31982cb7'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_request_notify' mangled-name='covey_request_notify' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_request_notify@@COVEY_1.0'>
<parameter type-id='31982cb7'/>
<parameter type-id='9d1579b2'/>
<parameter type-id='eaa32e2f'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-type size-in-bits='64' id='4e5f81b8'>
<parameter type-id='eaa32e2f'/>
<parameter type-id='e0f73dc1'/>
<return type-id='48b5725f'/>
</function-type>
</abi-instr>
<abi-instr address-size='64' path='src/comm/shaped.c' language='LANG_C11'>
<class-decl name='covey_box' size-in-bits='640' is-struct='yes' visibility='default' id='7be2cd3f'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='recv' type-id='eaa32e2f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='offset' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='count' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='rows' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='planes' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='row_stride' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='plane_stride' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='448'>
<var-decl name='recv_row_stride' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='512'>
<var-decl name='recv_plane_stride' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='576'>
<var-decl name='peer' type-id='9da381c4' visibility='default'/>
</data-member>
</class-decl>
<typedef-decl name='covey_box' type-id='7be2cd3f' id='e932de08'/>
<qualified-type-def type-id='e932de08' const='yes' id='65d2ab78'/>
<pointer-type-def type-id='65d2ab78' size-in-bits='64' id='9ca3b216'/>
<function-decl name='covey_get_boxes' mangled-name='covey_get_boxes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_get_boxes@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='9ca3b216'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='baad6528'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_window_alltoallv' mangled-name='covey_window_alltoallv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_alltoallv@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='713a56f5'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='5d6479ae'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/shrink.c' language='LANG_C11'>
<qualified-type-def type-id='95e97e5e' const='yes' id='2448a865'/>
<pointer-type-def type-id='2448a865' size-in-bits='64' id='6d60f45d'/>
<function-decl name='covey_comm_shrink' mangled-name='covey_comm_shrink' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_shrink@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='6d60f45d'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/split.c' language='LANG_C11'>
<function-decl name='covey_comm_split' mangled-name='covey_comm_split' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_split@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='b6710b3d'/>
<parameter type-id='5d4f7f4e'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/uneven.c' language='LANG_C11'>
<qualified-type-def type-id='b59d7dce' const='yes' id='d0fa5dde'/>
<pointer-type-def type-id='d0fa5dde' size-in-bits='64' id='ee21e71c'/>
<function-decl name='covey_reduce_scatterv' mangled-name='covey_reduce_scatterv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_reduce_scatterv@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='544f90c1'/>
<parameter type-id='baad6528'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_allgatherv' mangled-name='covey_allgatherv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_allgatherv@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='544f90c1'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_gatherv' mangled-name='covey_gatherv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_gatherv@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_scatterv' mangled-name='covey_scatterv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_scatterv@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='544f90c1'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_alltoallv' mangled-name='covey_alltoallv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_alltoallv@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='ee21e71c'/>
<parameter type-id='544f90c1'/>
<parameter type-id='83b2ffcd'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/usage.c' language='LANG_C11'>
<class-decl name='covey_usage' size-in-bits='192' is-struct='yes' visibility='default' id='8a60891d'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='device_bytes' type-id='9c313c2d' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='busy' type-id='3ff5601b' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='160'>
<var-decl name='captured' type-id='3ff5601b' visibility='default'/>
</data-member>
</class-decl>
<typedef-decl name='covey_usage' type-id='8a60891d' id='d956c156'/>
<pointer-type-def type-id='d956c156' size-in-bits='64' id='04c0eb2d'/>
<function-decl name='covey_comm_usage' mangled-name='covey_comm_usage' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_usage@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='04c0eb2d'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_comm_flush' mangled-name='covey_comm_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_comm_flush@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/window_making.c' language='LANG_C11'>
<pointer-type-def type-id='cb07afa4' size-in-bits='64' id='2b195c8a'/>
<function-decl name='covey_window_alloc' mangled-name='covey_window_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_alloc@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='2b195c8a'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_window_register' mangled-name='covey_window_register' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_register@@COVEY_1.0'>
<parameter type-id='567acc10'/>
<parameter type-id='eaa32e2f'/>
<parameter type-id='b59d7dce'/>
<parameter type-id='2b195c8a'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/comm/windows.c' language='LANG_C11'>
<typedef-decl name='covey_device_window' type-id='941d2041' id='c0c2b33a'/>
<qualified-type-def type-id='c0c2b33a' const='yes' id='60e2920a'/>
<pointer-type-def type-id='60e2920a' size-in-bits='64' id='a4ac0860'/>
<pointer-type-def type-id='a4ac0860' size-in-bits='64' id='84d10c7e'/>
<qualified-type-def type-id='8cc4ec27' const='yes' id='49639597'/>
<pointer-type-def type-id='49639597' size-in-bits='64' id='44c4b887'/>
<class-decl name='covey_device_window' is-struct='yes' visibility='default' is-declaration-only='yes' id='941d2041'/>
<function-decl name='covey_window_free' mangled-name='covey_window_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_free@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_window_size' mangled-name='covey_window_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_size@@COVEY_1.0'>
<parameter type-id='44c4b887'/>
<return type-id='b59d7dce'/>
</function-decl>
<function-decl name='covey_window_pointer' mangled-name='covey_window_pointer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_pointer@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='95e97e5e'/>
<parameter type-id='63e171df'/>
<return type-id='e0f73dc1'/>
</function-decl>
<function-decl name='covey_window_device' mangled-name='covey_window_device' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_window_device@@COVEY_1.0'>
<parameter type-id='cb07afa4'/>
<parameter type-id='84d10c7e'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
<abi-instr address-size='64' path='src/witness/scribe.c' language='LANG_C11'>
<function-decl name='covey_dump' mangled-name='covey_dump' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='covey_dump@@COVEY_1.0'>
<parameter type-id='80f4b756'/>
<return type-id='e0f73dc1'/>
</function-decl>
</abi-instr>
</abi-corpus>

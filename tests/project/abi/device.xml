<abi-corpus version='2.1'>
<elf-function-symbols>
<elf-symbol name='kernel' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
</elf-function-symbols>
<abi-instr address-size='64' path='device.c' language='LANG_C11'>
<type-decl name='char' size-in-bits='8' id='a84c031d'/>
<array-type-def dimensions='1' type-id='a84c031d' size-in-bits='262144' id='955b604d'>
<subrange length='32768' type-id='f0981eeb' id='0b048505'/>
</array-type-def>
<array-type-def dimensions='1' type-id='3dbc34cf' size-in-bits='532992' id='a66d3979'>
<subrange length='1041' type-id='f0981eeb' id='53af8023'/>
</array-type-def>
<array-type-def dimensions='1' type-id='9b85b08d' size-in-bits='333120' id='f7135dc3'>
<subrange length='1041' type-id='f0981eeb' id='53af8023'/>
</array-type-def>
<type-decl name='int' size-in-bits='32' id='95e97e5e'/>
<type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
<class-decl name='covey_device_counter' size-in-bits='512' is-struct='yes' visibility='default' id='3dbc34cf'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='value' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='threshold' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='sleepers' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='seal' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='unused1' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='unused2' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='unused3' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='448'>
<var-decl name='unused4' type-id='8f13b1cc' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_device_desk' size-in-bits='333248' is-struct='yes' visibility='default' id='2d21d224'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='stopped' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='32'>
<var-decl name='question' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='noticed' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='96'>
<var-decl name='misused' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='notices' type-id='f7135dc3' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_device_letter' size-in-bits='262656' is-struct='yes' visibility='default' id='809b5e21'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='state' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='offset' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='amount' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='timeout' type-id='95e97e5f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='verb' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='288'>
<var-decl name='peer' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='signal' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='352'>
<var-decl name='unused1' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='unused2' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='416'>
<var-decl name='unused3' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='448'>
<var-decl name='unused4' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='480'>
<var-decl name='unused5' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='512'>
<var-decl name='data' type-id='955b604d' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_device_notice' size-in-bits='320' is-struct='yes' visibility='default' id='9b85b08d'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='value' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='began' type-id='95e97e5f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='timeout' type-id='95e97e5f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='how' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='224'>
<var-decl name='echo' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='overdue' type-id='f0981eec' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='288'>
<var-decl name='gate' type-id='f0981eec' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_device_panel' size-in-bits='533248' is-struct='yes' visibility='default' id='e5cab5f1'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='counters' type-id='a66d3979' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='532992'>
<var-decl name='closed' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='533056'>
<var-decl name='posted' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='533120'>
<var-decl name='served' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='533184'>
<var-decl name='serving' type-id='8f13b1cc' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_device_part' size-in-bits='192' is-struct='yes' visibility='default' id='ad0a26d8'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='base' type-id='26a90f95' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='panel' type-id='00620ee9' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='desk' type-id='a54ba052' visibility='default'/>
</data-member>
</class-decl>
<class-decl name='covey_device_window' size-in-bits='576' is-struct='yes' visibility='default' id='941d2041'>
<data-member access='public' layout-offset-in-bits='0'>
<var-decl name='struct_size' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='64'>
<var-decl name='rank' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='96'>
<var-decl name='ranks' type-id='95e97e5e' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='128'>
<var-decl name='bytes' type-id='8f13b1cc' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='192'>
<var-decl name='timeout' type-id='95e97e5f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='256'>
<var-decl name='parts' type-id='e9a5407f' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='320'>
<var-decl name='status' type-id='5b2fd8e8' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='384'>
<var-decl name='desk' type-id='a54ba052' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='448'>
<var-decl name='outbox' type-id='8e753299' visibility='default'/>
</data-member>
<data-member access='public' layout-offset-in-bits='512'>
<var-decl name='inbox' type-id='8e753299' visibility='default'/>
</data-member>
</class-decl>
<typedef-decl name='covey_u64' type-id='f0981eeb' id='8f13b1cc'/>
<type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
<type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
<pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
<qualified-type-def type-id='ad0a26d8' const='yes' id='f493c8cf'/>
<pointer-type-def type-id='f493c8cf' size-in-bits='64' id='e9a5407f'/>
<qualified-type-def type-id='941d2041' const='yes' id='60e2920a'/>
<pointer-type-def type-id='60e2920a' size-in-bits='64' id='a4ac0860'/>
<qualified-type-def type-id='f0981eec' const='yes' id='20f5f452'/>
<pointer-type-def type-id='20f5f452' size-in-bits='64' id='5b2fd8e8'/>
<pointer-type-def type-id='2d21d224' size-in-bits='64' id='a54ba052'/>
<pointer-type-def type-id='809b5e21' size-in-bits='64' id='8e753299'/>
<pointer-type-def type-id='e5cab5f1' size-in-bits='64' id='00620ee9'/>
<type-decl name='void' id='48b5725f'/>
<function-decl name='kernel' mangled-name='kernel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='kernel'>
<parameter type-id='a4ac0860'/>
<return type-id='48b5725f'/>
</function-decl>
</abi-instr>
</abi-corpus>

package dev.ratelimit.spring;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.library.Architectures.layeredArchitecture;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.util.List;
import org.junit.jupiter.api.Test;

class ArchitectureTest {
    private static final JavaClasses PRODUCT = new ClassFileImporter()
            .withImportOption(new ImportOption.DoNotIncludeTests())
            .withImportOption(location -> !location.contains("/contract/"))
            .importPackages("dev.ratelimit");

    @Test
    void packagesHaveNoCycles() {
        slices().matching("dev.(**)").should().beFreeOfCycles().check(PRODUCT);
    }

    @Test
    void packagesImportOneWay() {
        var architecture = layeredArchitecture()
                .consideringOnlyDependenciesInLayers()
                .layer("core")
                .definedBy("dev.ratelimit")
                .layer("root")
                .definedBy("dev.ratelimit.spring")
                .layer("rule")
                .definedBy("..spring.rule")
                .whereLayer("core")
                .mayNotAccessAnyLayer()
                .whereLayer("root")
                .mayOnlyAccessLayers("core")
                .whereLayer("rule")
                .mayOnlyAccessLayers("root", "core")
                .layer("autoconfigure")
                .definedBy("..spring.autoconfigure");
        for (String part : List.of("aop", "web", "redis", "actuate")) {
            architecture = architecture
                    .layer(part)
                    .definedBy("..spring." + part)
                    .whereLayer(part)
                    .mayOnlyAccessLayers("rule", "root", "core");
        }
        architecture.check(PRODUCT);
    }

    @Test
    void theCoreNeedsOnlyTheJdk() {
        classes()
                .that()
                .resideInAPackage("dev.ratelimit")
                .should()
                .onlyDependOnClassesThat()
                .resideInAnyPackage("dev.ratelimit", "java..", "org.jspecify..")
                .check(PRODUCT);
    }
}

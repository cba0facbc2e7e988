// A fake clock would run on while the loop loads a module on demand, so the tests load them all beforehand.
import.meta.glob("../src/{compactor,features,loop,model,sessions,tools}/*.ts", { eager: true });
